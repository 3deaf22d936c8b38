package exporter

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/aof"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// A command that adds elements ends at either of these.
const (
	maxCommandArgs  = 256
	maxCommandBytes = 64 << 10
)

// commandWriter writes keys as the commands that make them. It uses no command
// that is newer than the data needs.
type commandWriter struct {
	rdb.Discard
	*aof.Writer
	ctx   context.Context
	nowMs int64
	needs rdb.Version // the RDB version of the oldest Redis that has those commands

	name      []byte // of the key in hand
	command   string // that adds to it
	deadlines []fieldDeadline
	text      []byte
}

type fieldDeadline struct {
	field string
	ms    int64
}

func writeAOF(ctx context.Context, out io.Writer, snapshot *kv.Snapshot, filter dataset.Filter, count func(keys int64)) (Summary, error) {
	w := &commandWriter{Writer: aof.NewWriter(out), ctx: ctx, nowMs: snapshot.TimeMs, needs: rdb.Redis72}
	var summary Summary
	selected := 0
	w.Words("SELECT", "0").End()
	libraries, err := dataset.Libraries(snapshot.Functions())
	if err != nil {
		return summary, err
	}
	slices.SortFunc(libraries, func(a, b dataset.Library) int { return strings.Compare(a.Name, b.Name) })
	for _, library := range libraries {
		w.Words("FUNCTION", "LOAD").Bytes(library.Source).End()
		summary.Libraries++
	}
	err = filter.Each(snapshot, func(db int, name []byte, key kv.Key) error {
		if w.lapsed(key.Deadline()) {
			return nil
		}
		if db != selected {
			selected = db
			w.Words("SELECT").Int(int64(db)).End()
		}
		summary.Keys++
		count(summary.Keys)
		return w.key(name, key)
	})
	if err != nil {
		return summary, err
	}
	if summary.Servers = w.needs.Servers(); w.needs == rdb.Redis74 {
		summary.Servers += ", or " + rdb.Valkey.Servers()
	}
	return summary, w.Flush()
}

func (w *commandWriter) lapsed(ms int64) bool { return ms != kv.NoDeadline && ms < w.nowMs }

// check returns what should end the export.
func (w *commandWriter) check() error {
	if err := w.Err(); err != nil {
		return err
	}
	return context.Cause(w.ctx)
}

func (w *commandWriter) key(name []byte, key kv.Key) (err error) {
	w.name = append(w.name[:0], name...)
	switch key.Kind() {
	case kv.KindString:
		value := kv.String{Key: key}
		w.Words("SET").Bytes(w.name).EndWith(value.Len(), value.Chunks(0, value.Len()))
	case kv.KindStream:
		err = w.stream(kv.Stream{Key: key})
	default:
		w.command = addCommands[key.Kind()]
		err = dataset.Visit(key, w)
		w.endElements()
	}
	if err != nil {
		return err
	}
	if deadline := key.Deadline(); deadline != kv.NoDeadline {
		w.Words("PEXPIREAT").Bytes(w.name).Int(deadline).End()
	}
	return w.check()
}

var addCommands = map[kv.Kind]string{kv.KindList: "RPUSH", kv.KindSet: "SADD", kv.KindZSet: "ZADD", kv.KindHash: "HSET"}

func (w *commandWriter) add(element ...[]byte) error {
	if args, _ := w.Open(); args == 0 {
		w.Words(w.command).Bytes(w.name)
	}
	if args, bytes := w.Bytes(element...).Open(); args < maxCommandArgs && bytes < maxCommandBytes {
		return nil
	}
	w.endElements()
	return w.check()
}

func (w *commandWriter) endElements() {
	w.End()
	for _, d := range w.deadlines {
		w.Words("HPEXPIREAT").Bytes(w.name).Int(d.ms).Words("FIELDS", "1", d.field).End()
	}
	w.deadlines = w.deadlines[:0]
}

// Element implements rdb.Visitor.
func (w *commandWriter) Element(element []byte) error { return w.add(element) }

// Scored implements rdb.Visitor.
func (w *commandWriter) Scored(member []byte, score float64) error {
	w.text = num.AppendFloat17(w.text[:0], score)
	return w.add(w.text, member)
}

// Field implements rdb.Visitor.
func (w *commandWriter) Field(field, value []byte, expireMs int64) error {
	if w.lapsed(expireMs) {
		return nil
	}
	if expireMs != kv.NoDeadline {
		w.deadlines, w.needs = append(w.deadlines, fieldDeadline{string(field), expireMs}), max(w.needs, rdb.Redis74)
	}
	return w.add(field, value)
}
