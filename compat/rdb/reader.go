package rdb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
)

// Reader reads the records of a file or payload. After an error, every call returns it again.
type Reader struct {
	// MaxElement is the size of the largest name or element that is accepted.
	MaxElement int64

	in      input
	version Version
	record  Record
	unread  bool // the record's value is next in the input
	err     error

	text                text
	sequence            sequence
	stream              streamBuffers
	name, first, second []byte
	digits              [2][num.MaxIntLen]byte
}

const defaultMaxElement = math.MaxInt32

// HasHeader reports whether data starts as an RDB file of any version does. Nine bytes tell.
func HasHeader(data []byte) bool {
	return bytes.HasPrefix(data, []byte("REDIS")) || bytes.HasPrefix(data, []byte("VALKEY"))
}

// NewReader reads a file's header. By the time that Next returns io.EOF, the reader has consumed exactly the file.
// Until then nothing else may use in, and the larger its buffer the faster.
func NewReader(in *bufio.Reader) (*Reader, error) {
	r := &Reader{MaxElement: defaultMaxElement, in: input{source: in}}
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) readHeader() (err error) {
	defer r.catch(&err)
	header := r.in.take(headerSize)
	digits, valkey := bytes.CutPrefix(header, []byte("VALKEY"))
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(digits, []byte("REDIS"))), 10, 16)
	r.version = Version(n)
	switch {
	case err != nil || !HasHeader(header):
		return &Error{Err: ErrNotRDB}
	case valkey && r.version != Valkey, !valkey && (n < 1 || r.version > Redis88):
		return &Error{Err: fmt.Errorf("%w %d (%s): versions 1 to %d and Valkey's %d can be read", ErrVersion, n, header, Redis88, Valkey)}
	}
	return nil
}

// Version is the version of the input.
func (r *Reader) Version() Version { return r.version }

// Offset is how many bytes have been read.
func (r *Reader) Offset() int64 { return r.in.base + int64(r.in.pos) }

// Record is the record that was read last.
func (r *Reader) Record() *Record { return &r.record }

// catch turns a failure into the error of an exported method. Other panics, such as a visitor's, pass.
func (r *Reader) catch(err *error) {
	switch f := recover().(type) {
	case nil:
	case failure:
		e := &Error{Offset: r.Offset(), Err: f.err}
		if r.record.Kind == KeyRecord {
			e.Key = bytes.Clone(r.record.Name)
		}
		*err, r.err = e, e
	default:
		panic(f)
	}
}

// Next returns a file's next record, or io.EOF once its checksum has been found right. A key's value is
// checked and skipped, unless ReadValue is called first. Keys that have expired are returned too.
func (r *Reader) Next() (_ *Record, err error) {
	if r.err != nil {
		return nil, r.err
	}
	defer r.catch(&err)
	if r.unread {
		r.readValue(Discard{})
	}
	in, rec := &r.in, &r.record
	*rec = Record{DB: rec.DB, Offset: r.Offset()}
	for rec.Kind == 0 {
		switch op := in.byte(); op {
		case opEnd:
			r.readChecksum()
			r.err = io.EOF
			return nil, io.EOF
		case opSelectDB:
			db := in.length()
			require(db <= math.MaxInt32, "a database's number is out of range")
			rec.DB = int(db)
		case opExpireMs:
			// Redis quirk: -1 stands for no expiry.
			if ms := in.int64(); ms != -1 {
				rec.ExpireMs = max(ms, 1)
			}
		case opExpireSeconds:
			rec.ExpireMs = max(1000*int64(int32(binary.LittleEndian.Uint32(in.take(4)))), 1)
		case opFrequency:
			in.byte()
		case opIdle:
			in.skipLengths(1)
		case opResizeDB:
			in.skipLengths(2)
		case opSlotInfo:
			in.skipLengths(3)
		case opKeyMeta:
			r.skipKeyMeta()
		case opAux:
			rec.Kind, rec.Name, rec.Data = AuxRecord, r.whole(&r.name), r.whole(&r.first)
		case opFunction:
			rec.Kind, rec.Data = FunctionRecord, r.whole(&r.first)
		case opFunctionDraft:
			check(ErrDraftFunction)
		case opModuleAux:
			rec.Kind, rec.Value = ModuleAuxRecord, Value{Type: Module, Module: moduleName(in.length())}
			r.skipModuleFields()
		default:
			r.checkEncoding(op)
			rec.Name = r.whole(&r.name)
			r.startValue(op)
		}
	}
	return rec, nil
}

// ErrDraftFunction is the cause for a library that Redis itself no longer loads.
var ErrDraftFunction = errors.New("a function is in the format of Redis 7.0's release candidates")

func (r *Reader) readChecksum() {
	in := &r.in
	in.settle()
	if r.version < 5 {
		return
	}
	// Zero is what a server with rdbchecksum off writes.
	if want, got := in.crc, uint64(in.int64()); got != 0 && got != want {
		check(ErrChecksum)
	}
	in.settle()
}

func (r *Reader) checkEncoding(encoding byte) {
	switch {
	case encoding == encModuleDraft:
		failf("a module's value is in the format of Redis 4.0's release candidates")
	case values[encoding].Type == 0, r.version == Valkey && encoding > encHashExpiryDraft:
		failf("unknown type or opcode %d: the data is damaged, or from a newer server", encoding)
	}
}

func (r *Reader) startValue(encoding byte) {
	rec := &r.record
	rec.Kind, rec.Value, r.unread = KeyRecord, values[encoding], true
	if rec.Value.encoding = encoding; encoding == encModule {
		rec.Value.Module = moduleName(r.in.length())
	}
}

// ReadValue gives the value of the current key to a visitor. It fails for one that is not Supported.
func (r *Reader) ReadValue(v Visitor) (err error) {
	if r.err != nil {
		return r.err
	}
	defer r.catch(&err)
	if !r.unread {
		failf("there is no value to read")
	}
	if value := r.record.Value; !value.Supported() {
		failf("%s is not supported", value.TypeName())
	}
	r.readValue(v)
	return nil
}
