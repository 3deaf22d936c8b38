package codec

import (
	"encoding/binary"
	"hash/crc32"
)

// FrameHeaderSize is the length of an encoded Frame.
const FrameHeaderSize = 40

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends a running CRC-32C.
func Checksum(crc uint32, data []byte) uint32 { return crc32.Update(crc, castagnoli, data) }

// Frame is the header of a piece of the journal. A frame holds whole transactions.
type Frame struct {
	BodyCRC uint32
	Length  int64 // of the body
	Offset  int64 // of the body in the stream of commands
	// Synced is how much of the stream was known to be on disk when this was written.
	// It tells damage from a tail that a power cut tore.
	Synced int64
	TimeMs int64
}

// PutFrame writes a header into dst. The salt keeps another store's frames from passing as this one's.
func PutFrame(dst []byte, salt uint32, f Frame) {
	binary.BigEndian.PutUint32(dst[4:], f.BodyCRC)
	for i, v := range [...]int64{f.Length, f.Offset, f.Synced, f.TimeMs} {
		binary.BigEndian.PutUint64(dst[8+8*i:], uint64(v))
	}
	binary.BigEndian.PutUint32(dst, Checksum(salt, dst[4:FrameHeaderSize]))
}

// DecodeFrame reads the header at the start of data, if a sound one is there.
func DecodeFrame(data []byte, salt uint32) (Frame, bool) {
	if len(data) < FrameHeaderSize {
		return Frame{}, false
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(data[8+8*i:])) }
	f := Frame{BodyCRC: binary.BigEndian.Uint32(data[4:]), Length: field(0), Offset: field(1), Synced: field(2), TimeMs: field(3)}
	const maxLength = 1 << 40
	if f.Length <= 0 || f.Length > maxLength || f.Synced < 0 || f.Synced > f.Offset {
		return Frame{}, false
	}
	return f, binary.BigEndian.Uint32(data) == Checksum(salt, data[4:FrameHeaderSize])
}
