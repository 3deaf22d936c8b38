package backup

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv"
)

// A chain's journal is in segment files, each a series of blocks:
//
//	block   CRC-32C:4 | length:4 | offset:8 | pieces, compressed with Zstandard
//	piece   varint time, less the one before | varint 2 * length + whole | bytes
//
// The checksum is seeded by the chain's base, so no other chain's block passes.
// What a file holds past the start of the next, or past the chain's end, is unused.
const (
	segmentSuffix = ".journal"
	segmentBytes  = 64 << 20
	blockHeader   = 16
	blockBytes    = 1 << 20 // a block is written once it has this much
	maxPieceBytes = 256 << 10
	maxBlockBytes = 2 * blockBytes
)

var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	})
	decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlockBytes))
	})
)

func (c *chain) salt() uint32 { return codec.Checksum(0, []byte(c.BaseSum)) }

func (r repository) segmentPath(c *chain, start int64) string {
	return r.chainPath(c, fmt.Sprintf("%020d%s", start, segmentSuffix))
}

// segments returns where a chain's files start, in order.
func (r repository) segments(c *chain) ([]int64, error) {
	entries, err := os.ReadDir(r.chainPath(c))
	var starts []int64
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name(), segmentSuffix)
		if start, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			starts = append(starts, int64(start))
		}
	}
	return starts, asDamage(r.chainPath(c), err)
}

// block gathers pieces.
type block struct {
	offset int64
	lastMs int64
	pieces []byte
	packed []byte
}

// add takes a piece of up to maxPieceBytes.
func (b *block) add(p kv.Piece) {
	if len(b.pieces) == 0 {
		b.offset, b.lastMs = p.Offset, 0
	}
	size := 2 * uint64(len(p.Data))
	if p.Whole {
		size++
	}
	b.pieces = binary.AppendUvarint(binary.AppendVarint(b.pieces, p.TimeMs-b.lastMs), size)
	b.pieces, b.lastMs = append(b.pieces, p.Data...), p.TimeMs
}

// take returns the encoded block, which holds until the next call, and empties it.
func (b *block) take(salt uint32) ([]byte, error) {
	encoder, err := compressor()
	if err != nil {
		return nil, err
	}
	b.packed = encoder.EncodeAll(b.pieces, append(b.packed[:0], make([]byte, blockHeader)...))
	binary.BigEndian.PutUint32(b.packed[4:], uint32(len(b.packed)-blockHeader))
	binary.BigEndian.PutUint64(b.packed[8:], uint64(b.offset))
	binary.BigEndian.PutUint32(b.packed, codec.Checksum(salt, b.packed[4:]))
	b.pieces = b.pieces[:0]
	return b.packed, nil
}

var errBadBlock = errors.New("a block is not sound")

// read replaces the block with the next one, which must start at offset.
func (b *block) read(in io.Reader, salt uint32, offset int64) error {
	var header [blockHeader]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return err
	}
	length := int(binary.BigEndian.Uint32(header[4:]))
	if length > maxBlockBytes || int64(binary.BigEndian.Uint64(header[8:])) != offset {
		return errBadBlock
	}
	b.packed = slices.Grow(b.packed[:0], length)[:length]
	if _, err := io.ReadFull(in, b.packed); err != nil {
		return err
	}
	if codec.Checksum(codec.Checksum(salt, header[4:]), b.packed) != binary.BigEndian.Uint32(header[:]) {
		return errBadBlock
	}
	decoder, err := decompressor()
	if err != nil {
		return err
	}
	if b.pieces, err = decoder.DecodeAll(b.packed, b.pieces[:0]); err != nil {
		return errBadBlock
	}
	b.offset = offset
	return nil
}

// each visits the pieces that start before end, and returns where the last one ends.
func (b *block) each(end int64, visit func(kv.Piece) error) (int64, error) {
	p := kv.Piece{Offset: b.offset}
	for rest := b.pieces; len(rest) > 0 && p.Offset < end; p.Offset += int64(len(p.Data)) {
		step, n := binary.Varint(rest)
		size, m := binary.Uvarint(rest[max(n, 0):])
		if n <= 0 || m <= 0 || size/2 > uint64(len(rest)-n-m) {
			return p.Offset, errBadBlock
		}
		rest = rest[n+m:]
		p.TimeMs, p.Whole, p.Data, rest = p.TimeMs+step, size%2 == 1, rest[:size/2], rest[size/2:]
		if err := visit(p); err != nil {
			return p.Offset, err
		}
	}
	return p.Offset, nil
}

// readJournal visits the pieces of a chain's journal that start before end.
func (r repository) readJournal(ctx context.Context, c *chain, end int64, visit func(kv.Piece) error) error {
	starts, err := r.segments(c)
	var b block
	for at := c.Start; err == nil && at < end; {
		limit := end
		if next, _ := slices.BinarySearch(starts, at+1); next < len(starts) {
			limit = min(end, starts[next])
		}
		at, err = r.readSegment(ctx, c, &b, at, limit, visit)
	}
	return err
}

func (r repository) readSegment(ctx context.Context, c *chain, b *block, at, end int64, visit func(kv.Piece) error) (int64, error) {
	path := r.segmentPath(c, at)
	file, err := os.Open(path)
	if err != nil {
		return at, asDamage(path, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	in, salt := bufio.NewReader(contextReader{ctx, file}), c.salt()
	for at < end && err == nil {
		if err = b.read(in, salt, at); err == nil {
			at, err = b.each(end, visit)
		}
	}
	switch err {
	case io.EOF:
		err = &DamageError{r.segmentPath(c, at), "is missing, or " + path + " is cut short"}
	case io.ErrUnexpectedEOF, errBadBlock:
		err = &DamageError{path, fmt.Sprintf("is damaged or cut short, in the block for offset %d of the journal", at)}
	}
	return at, err
}
