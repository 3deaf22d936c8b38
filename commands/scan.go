package commands

import (
	"iter"
	"strconv"

	"github.com/cairndb/cairn/compat/glob"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "keys", Arity: 2, Flags: ReadOnly | Alone, ACL: aclKeyspace | aclDangerous,
		Summary: "List the keys that match a pattern.", Run: keysCommand})
	_ = register(Spec{Name: "scan", Arity: -2, Flags: ReadOnly, ACL: aclKeyspace,
		Summary: "Walk the keys, a page at a time.", Run: scanCommand,
		Differences: scanDifferences + " A cursor that the server no longer knows, as after a restart, starts the walk again."})
	_ = register(Spec{Name: "hscan", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclHash,
		Summary: "Walk a hash's fields, a page at a time.", Differences: scanDifferences, Run: hscan})
	_ = register(Spec{Name: "sscan", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Walk a set's members, a page at a time.", Differences: scanDifferences, Run: sscan})
	_ = register(Spec{Name: "zscan", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSortedSet,
		Summary: "Walk a sorted set's members, a page at a time.", Run: zscan,
		Differences: scanDifferences + " Scores have 17 digits only while the sorted set is large. In Redis they keep them once it has been."})
)

const scanDifferences = "Whatever COUNT says, a page ends after about 100,000 elements or 1 to 5 MB."

const (
	defaultScanCount = 10
	maxScanCount     = 100_000
	maxScanPageBytes = 1 << 20
	scanStepCount    = 256 // how many elements are read between looks at the page's size
)

// matchesPattern is glob.Match, except that a lone * matches the empty name too.
func matchesPattern(pattern, name []byte) bool {
	return string(pattern) == "*" || glob.Match(pattern, name)
}

func keysCommand(tx *kv.Tx, args Args, out *Reply) error {
	pattern := args[1]
	n, names := tx.Keys(glob.Prefix(pattern), func(name []byte) bool { return matchesPattern(pattern, name) })
	writeNames(out, n, names)
	return nil
}

func writeNames(out *Reply, n int, names iter.Seq[[]byte]) {
	out.Array(n)
	for name := range names {
		out.Bulk(name)
	}
}

// scanPage is one call of the SCAN family: its arguments, and the elements
// found, which have to wait because the reply starts with the next cursor.
type scanPage struct {
	cursor   uint64
	count    int
	pattern  []byte
	typeName []byte
	typed    bool
	noValues bool

	data []byte
	ends []int
}

// parseOptions reads the options of a walk over kind, which is kv.KindNone for keys.
func (p *scanPage) parseOptions(options Args, kind kv.Kind) error {
	p.count, p.pattern = defaultScanCount, []byte("*")
	for i := 0; i < len(options); i++ {
		if options.Is(i, "novalues") {
			if kind != kv.KindHash {
				return Error("ERR NOVALUES option can only be used in HSCAN")
			}
			p.noValues = true
			continue
		}
		switch i++; {
		case i == len(options):
			return errSyntax
		case options.Is(i-1, "match"):
			p.pattern = options[i]
		case options.Is(i-1, "type") && kind == kv.KindNone:
			p.typeName, p.typed = options[i], true
		case options.Is(i-1, "count"):
			n, err := options.Int(i)
			if err != nil {
				return err
			}
			if n < 1 {
				return errSyntax
			}
			p.count = int(min(n, maxScanCount))
		default:
			return errSyntax
		}
	}
	return nil
}

func (p *scanPage) parseCursor(text []byte) error {
	var ok bool
	if p.cursor, ok = num.ParseCursor(text); !ok {
		return Error("ERR invalid cursor")
	}
	return nil
}

// open parses the arguments of HSCAN, SSCAN or ZSCAN and finds their key.
func (p *scanPage) open(tx *kv.Tx, args Args, kind kv.Kind) (key kv.Key, err error) {
	if err := p.parseCursor(args[2]); err != nil {
		return key, err
	}
	switch key = tx.Key(args[1]); key.Kind() {
	case kv.KindNone: // Redis does not look at the options, and p.count stays 0.
		p.cursor = 0
		return key, nil
	case kind:
		return key, p.parseOptions(args[3:], kind)
	}
	return key, kv.ErrWrongType
}

func (p *scanPage) add(element []byte) {
	p.data = append(p.data, element...)
	p.ends = append(p.ends, len(p.data))
}

// addMatch adds name if it matches the pattern, and reports whether it did.
func (p *scanPage) addMatch(name []byte) bool {
	matches := matchesPattern(p.pattern, name)
	if matches {
		p.add(name)
	}
	return matches
}

// reply fills the page by calling step, which returns the next cursor, and sends it.
func (p *scanPage) reply(out *Reply, step func(count int) uint64) {
	for left := p.count; left > 0 && len(p.data) < maxScanPageBytes; left -= scanStepCount {
		if p.cursor = step(min(left, scanStepCount)); p.cursor == 0 {
			break
		}
	}
	var digits [num.MaxIntLen]byte
	out.Array(2)
	out.Bulk(strconv.AppendUint(digits[:0], p.cursor, 10))
	out.Array(len(p.ends))
	start := 0
	for _, end := range p.ends {
		out.Bulk(p.data[start:end])
		start = end
	}
}

func scanCommand(tx *kv.Tx, args Args, out *Reply) error {
	var page scanPage
	if err := page.parseCursor(args[1]); err != nil {
		return err
	}
	if err := page.parseOptions(args[2:], kv.KindNone); err != nil {
		return err
	}
	prefix := glob.Prefix(page.pattern)
	page.reply(out, func(count int) uint64 {
		return tx.Scan(page.cursor, prefix, count, func(name []byte, kind kv.Kind) {
			if !page.typed || isWord(page.typeName, kind.String()) {
				page.addMatch(name)
			}
		})
	})
	return nil
}

func hscan(tx *kv.Tx, args Args, out *Reply) error {
	var page scanPage
	key, err := page.open(tx, args, kv.KindHash)
	if err != nil {
		return err
	}
	page.reply(out, func(count int) uint64 {
		return kv.Hash{Key: key}.Scan(page.cursor, count, func(field, value []byte) {
			if page.addMatch(field) && !page.noValues {
				page.add(value)
			}
		})
	})
	return nil
}

func sscan(tx *kv.Tx, args Args, out *Reply) error {
	var page scanPage
	key, err := page.open(tx, args, kv.KindSet)
	if err != nil {
		return err
	}
	page.reply(out, func(count int) uint64 {
		return kv.Set{Key: key}.Scan(page.cursor, count, func(member []byte) { page.addMatch(member) })
	})
	return nil
}

func zscan(tx *kv.Tx, args Args, out *Reply) error {
	var page scanPage
	key, err := page.open(tx, args, kv.KindZSet)
	if err != nil {
		return err
	}
	z, appendScore := kv.ZSet{Key: key}, num.AppendFloat17
	if fitsListpack(z) { // Redis quirk: the two encodings print scores differently.
		appendScore = num.AppendFloat
	}
	text := make([]byte, 0, num.MaxFloatLen)
	page.reply(out, func(count int) uint64 {
		return z.Scan(page.cursor, count, func(member []byte, score float64) {
			if page.addMatch(member) {
				page.add(appendScore(text, score))
			}
		})
	})
	return nil
}
