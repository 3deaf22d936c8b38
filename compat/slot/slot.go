// Package slot maps keys to Redis Cluster's hash slots, and holds sets of slots.
package slot

import "bytes"

// Count is the number of hash slots.
const Count = 16384

// Slot is the number of a hash slot, below [Count].
type Slot uint16

// Of returns the slot of a key or shard channel. If the key has a [Tag], only that is hashed.
func Of(key []byte) Slot {
	if tag := Tag(key); tag != nil {
		key = tag
	}
	return Slot(crc16(key) % Count)
}

// Tag returns what lies between key's first '{' and the next '}', or nil if
// that is nothing. All keys that begin with a text which has a tag share its slot.
func Tag(key []byte) []byte {
	open := bytes.IndexByte(key, '{')
	if open < 0 {
		return nil
	}
	rest := key[open+1:]
	if n := bytes.IndexByte(rest, '}'); n > 0 {
		return rest[:n]
	}
	return nil
}

// crcTables[n][b] is the CRC of byte b followed by n zeros.
var crcTables = func() (t [4][256]uint16) {
	const polynomial = 0x1021
	for b := range t[0] {
		crc := uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*polynomial
		}
		t[0][b] = crc
	}
	for n := 1; n < len(t); n++ {
		for b, crc := range t[n-1] {
			t[n][b] = crc<<8 ^ t[0][crc>>8]
		}
	}
	return t
}()

// crc16 is CRC-16/XMODEM, taken four bytes at a time.
func crc16(b []byte) (crc uint16) {
	t := &crcTables
	for ; len(b) >= 4; b = b[4:] {
		crc = t[3][b[0]^byte(crc>>8)] ^ t[2][b[1]^byte(crc)] ^ t[1][b[2]] ^ t[0][b[3]]
	}
	for _, c := range b {
		crc = crc<<8 ^ t[0][c^byte(crc>>8)]
	}
	return crc
}
