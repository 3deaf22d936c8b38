package commands

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "xcfgset", Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Set how long, and how many, messages a stream remembers so as to spot repeats.", Run: xcfgset})
	_ = register(Spec{Name: "xidmprecord", Arity: 5, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclStream,
		Summary: "Record that an entry came from a producer's message.", Run: xidmprecord,
		Differences: "The record lasts for the stream's IDMP-DURATION from now. Redis counts from the time in the entry's id."})
)

// createStream makes a missing key an empty stream. The command must go on to journal itself.
func createStream(conf *settings.Values, tx *kv.Tx, name []byte, s kv.Stream, h *kv.StreamHeader) {
	// In replay a stream starts with these, whatever the settings are by then.
	h.ReceiptSeconds, h.ReceiptLimit = dataset.DefaultReceiptSeconds, dataset.DefaultReceiptLimit
	if !tx.Replaying() && (conf.StreamIDMPDuration != h.ReceiptSeconds || conf.StreamIDMPMaxSize != h.ReceiptLimit) {
		h.ReceiptSeconds, h.ReceiptLimit = conf.StreamIDMPDuration, conf.StreamIDMPMaxSize
		// A group is the only way to make a stream without using up an id.
		xgroupCommand("CREATE", name, nil).number(0).word("MKSTREAM").journal(tx)
		xgroupCommand("DESTROY", name, nil).journal(tx)
		newArgsBuilder().word("XCFGSET").add(name).word("IDMP-DURATION").number(h.ReceiptSeconds).
			word("IDMP-MAXSIZE").number(h.ReceiptLimit).journal(tx)
	}
	s.Create(h)
}

// message names what an XADD with IDMP or IDMPAUTO sends.
func (o *addOptions) message() kv.Message {
	if len(o.idempotence) == 3 {
		return kv.Message{Producer: o.idempotence[1], Name: o.idempotence[2]}
	}
	return kv.Message{Producer: o.idempotence[1], Name: contentName(o.fields)}
}

// contentName names a message by its fields, in any order. It is Redis's hash, so that receipts carry over.
func contentName(fields Args) []byte {
	var sum, xor xxh3.Uint128
	pair := make([]byte, 0, 256)
	for i := 0; i < len(fields); i += 2 {
		pair = binary.LittleEndian.AppendUint64(append(pair[:0], fields[i]...), uint64(len(fields[i])))
		pair = append(pair, fields[i+1]...)
		hash := xxh3.Hash128(pair)
		sum.Lo, sum.Hi, xor.Lo, xor.Hi = sum.Lo+hash.Lo, sum.Hi+hash.Hi, xor.Lo^hash.Lo, xor.Hi^hash.Hi
	}
	name := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), sum.Lo^bits.RotateLeft64(xor.Hi, 1))
	return binary.LittleEndian.AppendUint64(name, sum.Hi^bits.RotateLeft64(xor.Lo, 1))
}

// parseReceiptOption parses the value at i, unless the option has had one already.
func parseReceiptOption(args Args, i int, value *int64, word string, most int64, unit string) (err error) {
	if *value != 0 {
		return Error("ERR " + word + " specified multiple times")
	}
	if *value, err = args.Int(i); err == nil && (*value < 1 || *value > most) {
		return Error(fmt.Sprintf("ERR %s must be between 1 and %d %s", word, most, unit))
	}
	return err
}

func xcfgset(tx *kv.Tx, args Args, out *Reply) error {
	s, err := existingStream(tx, args[1])
	if err == nil && len(args) == 2 {
		err = Error("ERR At least one parameter must be specified")
	}
	var seconds, limit int64
	for i := 2; i < len(args) && err == nil; i += 2 {
		switch {
		case i+1 == len(args):
			err = errSyntax
		case args.Is(i, "idmp-duration"):
			err = parseReceiptOption(args, i+1, &seconds, "IDMP-DURATION", settings.MaxIDMPDuration, "seconds")
		case args.Is(i, "idmp-maxsize"):
			err = parseReceiptOption(args, i+1, &limit, "IDMP-MAXSIZE", settings.MaxIDMPSize, "entries")
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	h := s.Header()
	h.ReceiptSeconds, h.ReceiptLimit = cmp.Or(seconds, h.ReceiptSeconds), cmp.Or(limit, h.ReceiptLimit)
	if h != s.Header() {
		s.ClearReceipts()
		s.SetHeader(&h)
	}
	out.OK()
	return nil
}

func xidmprecord(tx *kv.Tx, args Args, out *Reply) error {
	message := kv.Message{Producer: args[2], Name: args[3]}
	id, err := parseStreamID(args[4])
	switch {
	case err != nil:
		return err
	case len(message.Producer) == 0:
		return Error("ERR producer ID must be non-empty")
	case len(message.Name) == 0:
		return Error("ERR idempotent ID must be non-empty")
	}
	s, err := existingStream(tx, args[1])
	if err != nil {
		return err
	}
	if !s.Has(id) {
		return Error("ERR No such message in stream")
	}
	// A record is journaled only if there was none, whatever has lapsed by the time of replay.
	if known, ok := s.Recall(message); !ok || tx.Replaying() {
		s.KeepReceipt(s.PrepareReceipt(message, id, tx.Now()))
	} else if known != id {
		return Error("ERR IID already exists for this producer with a different stream ID")
	}
	out.OK()
	return nil
}
