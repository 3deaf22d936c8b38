package commands

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"iter"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "digest", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclString,
		Summary: "Get a string's 64-bit XXH3 hash, in hexadecimal.", Run: digestCommand})
	_ = register(Spec{Name: "delex", Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclString,
		Summary: "Delete a key, optionally only if its value or digest passes a test.", Run: delex})
)

const digestLen = 16

// valueTest is the IFEQ, IFNE, IFDEQ or IFDNE option of SET and DELEX.
type valueTest struct {
	word    string // empty if there is none
	operand []byte
}

// take reports whether arguments i and i+1 are a test that does not conflict
// with an earlier one, and notes it.
func (t *valueTest) take(args Args, i int) bool {
	for _, word := range [...]string{"ifeq", "ifne", "ifdeq", "ifdne"} {
		if i+1 < len(args) && args.Is(i, word) && (t.word == "" || t.word == word) {
			t.word, t.operand = word, args[i+1]
			return true
		}
	}
	return false
}

func (t *valueTest) wantsMatch() bool { return t.word == "ifeq" || t.word == "ifdeq" }

// passes applies the test to a string that exists.
func (t *valueTest) passes(s kv.String) (bool, error) {
	if t.word == "ifeq" || t.word == "ifne" {
		return stringEquals(s, t.operand) == t.wantsMatch(), nil
	}
	if len(t.operand) != digestLen { // Redis checks only the length.
		return false, Error("ERR must be exactly 16 hexadecimal characters")
	}
	digest := stringDigest(s)
	return bytes.EqualFold(digest[:], t.operand) == t.wantsMatch(), nil
}

func stringEquals(s kv.String, value []byte) bool {
	if s.Len() != len(value) {
		return false
	}
	if s.Len() <= maxShortString {
		return bytes.Equal(s.Bytes(), value)
	}
	return chunksEqual(s.Chunks(0, s.Len()), value)
}

func chunksEqual(chunks iter.Seq[[]byte], value []byte) bool {
	for chunk := range chunks {
		if !bytes.HasPrefix(value, chunk) {
			return false
		}
		value = value[len(chunk):]
	}
	return true
}

func stringDigest(s kv.String) (digest [digestLen]byte) {
	var sum uint64
	if s.Len() <= maxShortString {
		sum = xxh3.Hash(s.Bytes())
	} else {
		hasher := xxh3.New()
		for chunk := range s.Chunks(0, s.Len()) {
			_, _ = hasher.Write(chunk) // A hash's Write never fails.
		}
		sum = hasher.Sum64()
	}
	hex.Encode(digest[:], binary.BigEndian.AppendUint64(make([]byte, 0, 8), sum))
	return digest
}

func digestCommand(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	digest := stringDigest(s)
	replyOptional(out, digest[:], s.Exists())
	return nil
}

func delex(tx *kv.Tx, args Args, out *Reply) error {
	if len(args) != 2 && len(args) != 4 {
		return errArity("delex")
	}
	key := tx.Key(args[1])
	doomed := key.Exists()
	if doomed && len(args) == 4 {
		s, err := key.AsString()
		if err != nil {
			return Error("ERR Key should be of string type if conditions are specified")
		}
		var test valueTest
		if !test.take(args, 2) {
			return Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
		}
		if doomed, err = test.passes(s); err != nil {
			return err
		}
	}
	if doomed {
		deleteKey(tx, args[1])
	}
	replyFlag(out, doomed)
	return nil
}
