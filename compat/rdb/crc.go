package rdb

import (
	"encoding/binary"
	"hash/crc64"
)

// crcTables are for Redis's CRC-64, eight bytes at a time. For this polynomial hash/crc64 would build them on every call.
var crcTables = func() (t [8]crc64.Table) {
	const jonesReflected = 0x95AC9329AC4BC9B5
	t[0] = *crc64.MakeTable(jonesReflected)
	for i := 1; i < len(t); i++ {
		for b, crc := range t[i-1] {
			t[i][b] = t[0][byte(crc)] ^ crc>>8
		}
	}
	return t
}()

func updateCRC(crc uint64, data []byte) uint64 {
	t := &crcTables
	for ; len(data) >= 8; data = data[8:] {
		crc ^= binary.LittleEndian.Uint64(data)
		crc = (t[7][byte(crc)] ^ t[6][byte(crc>>8)]) ^ (t[5][byte(crc>>16)] ^ t[4][byte(crc>>24)]) ^
			((t[3][byte(crc>>32)] ^ t[2][byte(crc>>40)]) ^ (t[1][byte(crc>>48)] ^ t[0][crc>>56]))
	}
	for _, b := range data {
		crc = t[0][byte(crc)^b] ^ crc>>8
	}
	return crc
}
