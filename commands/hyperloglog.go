package commands

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/hll"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "pfadd", Arity: -2, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHyperLogLog,
		Summary: "Add elements to a HyperLogLog.",
		Differences: "A string longer than any HyperLogLog can be (32 KB) is always reported as corrupt. So is a sparse one that " +
			"ends halfway through an opcode, where Redis reads past the end.", RunWith: pfadd})
	_ = register(Spec{Name: "pfcount", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly, ACL: aclHyperLogLog,
		Summary: "Estimate how many distinct elements were added to some HyperLogLogs.", ModeFor: pfcountMode, Run: pfcount})
	_ = register(Spec{Name: "pfmerge", Arity: -2, Keys: keyRange(1, -1, 1), Flags: Write | DenyOOM, ACL: aclHyperLogLog,
		Summary: "Add other HyperLogLogs to one.", RunWith: pfmerge})
)

const (
	errNotSketch     = Error("WRONGTYPE Key is not a valid HyperLogLog string value.")
	errCorruptSketch = Error("INVALIDOBJ Corrupted HLL object detected")
)

// sketchBuffer is room to change any sketch in.
type sketchBuffer [hll.MaxBytes]byte

var sketchPool = sync.Pool{New: func() any { return new(sketchBuffer) }}

// openSketch returns a key's sketch, borrowed, or nil if the key is missing. Of
// an overlong string it reads only enough to show that it is corrupt.
func openSketch(tx *kv.Tx, name []byte) (kv.String, hll.Sketch, error) {
	s, err := tx.String(name)
	if err != nil || !s.Exists() {
		return s, nil, err
	}
	var value []byte
	if s.Len() <= hll.MaxBytes {
		value = s.Bytes()
	} else {
		value = make([]byte, hll.MaxBytes+1)
		s.ReadAt(value, 0)
	}
	sketch, err := hll.Open(value)
	if err != nil {
		return s, nil, errNotSketch
	}
	return s, sketch, nil
}

// edit returns a copy of sketch that may be changed, or an empty one for nil.
func (b *sketchBuffer) edit(sketch hll.Sketch) hll.Sketch {
	if sketch == nil {
		return hll.Empty(b[:])
	}
	return append(b[:0], sketch...)
}

func saveSketch(s kv.String, sketch hll.Sketch) {
	if len(sketch) == s.Len() {
		s.WriteAt(sketch, 0)
	} else {
		s.SetString(sketch, kv.KeepDeadline)
	}
}

// journalSketch journals a command that turns old into result. Replay has the default
// hll-sparse-max-bytes, as redo does. If that gives other bytes, the journal gets the result itself.
func journalSketch(conf *settings.Values, tx *kv.Tx, command Args, old, result hll.Sketch, redo func(hll.Sketch) hll.Sketch) {
	if conf.HLLSparseMaxBytes != hll.DefaultSparseBytes && (old == nil || !old.Dense()) {
		buffer := sketchPool.Get().(*sketchBuffer)
		defer sketchPool.Put(buffer)
		if !bytes.Equal(redo(buffer.edit(old)), result) {
			tx.Journal([]byte("SET"), command[1], result, []byte("KEEPTTL"))
			return
		}
	}
	tx.Journal(command...)
}

// addElements adds elements until one meets damage, and returns how many that were.
// The cached estimate is marked stale in any case.
func addElements(sketch hll.Sketch, elements Args, sparseBytes int) (_ hll.Sketch, added int, raised bool) {
	sketch.Invalidate()
	for _, element := range elements {
		next, changed, err := sketch.Add(element, sparseBytes)
		if err != nil {
			break
		}
		sketch, added, raised = next, added+1, raised || changed
	}
	return sketch, added, raised
}

func pfadd(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	s, sketch, err := openSketch(tx, args[1])
	switch {
	case err != nil:
		return err
	case sketch != nil && !slices.ContainsFunc(args[2:], func(element []byte) bool { return !sketch.Covers(element) }):
		out.Int(0)
		return nil
	case len(sketch) > hll.MaxBytes:
		return errCorruptSketch
	}
	buffer := sketchPool.Get().(*sketchBuffer)
	defer sketchPool.Put(buffer)
	result, added, raised := addElements(buffer.edit(sketch), args[2:], int(conf.HLLSparseMaxBytes))
	// Redis keeps the elements before one that meets damage.
	done, changed := args[:2+added], raised || sketch == nil
	if changed {
		journalSketch(conf, tx, done, sketch, result, func(old hll.Sketch) hll.Sketch {
			if replayed, n, _ := addElements(old, done[2:], hll.DefaultSparseBytes); n == added {
				return replayed
			}
			return nil
		})
		saveSketch(s, result)
	}
	if len(done) < len(args) {
		return errCorruptSketch
	}
	replyFlag(out, changed)
	return nil
}

// pfcountMode lets PFCOUNT of one key save its estimate in the sketch, where GET shows it.
func pfcountMode(args Args) kv.Mode {
	if len(args) == 2 {
		return kv.Write | kv.Optional
	}
	return kv.Read
}

func pfcount(tx *kv.Tx, args Args, out *Reply) error {
	if len(args) > 2 {
		return pfcountUnion(tx, args, out)
	}
	s, sketch, err := openSketch(tx, args[1])
	if sketch == nil {
		out.Int(0)
		return err
	}
	estimate, ok := sketch.Cached()
	if !ok {
		if estimate, err = sketch.Estimate(); err != nil {
			return errCorruptSketch
		}
		if header := sketch.Header(estimate); !tx.Frozen() {
			s.WriteAt(header[:], 0)
		}
	}
	out.Int(int64(estimate))
	return nil
}

func pfcountUnion(tx *kv.Tx, args Args, out *Reply) error {
	var union hll.Union
	if err := addSketches(tx, &union, args[1:]); err != nil {
		return err
	}
	out.Int(int64(union.Estimate()))
	return nil
}

func addSketches(tx *kv.Tx, union *hll.Union, names Args) error {
	for _, name := range names {
		_, sketch, err := openSketch(tx, name)
		if err != nil {
			return err
		}
		if sketch != nil && union.Add(sketch) != nil {
			return errCorruptSketch
		}
	}
	return nil
}

func pfmerge(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	var union hll.Union
	if err := addSketches(tx, &union, args[1:]); err != nil {
		return err
	}
	s, sketch, err := openSketch(tx, args[1])
	if err != nil {
		return err
	}
	buffer := sketchPool.Get().(*sketchBuffer)
	defer sketchPool.Put(buffer)
	result := union.Store(buffer.edit(sketch), int(conf.HLLSparseMaxBytes))
	journalSketch(conf, tx, args, sketch, result, func(old hll.Sketch) hll.Sketch { return union.Store(old, hll.DefaultSparseBytes) })
	saveSketch(s, result)
	out.OK()
	return nil
}
