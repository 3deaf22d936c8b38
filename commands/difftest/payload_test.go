package difftest

import (
	"strings"

	"github.com/cairndb/cairn/compat/rdb"
)

// payload is a value for RESTORE, which may be empty or repeat a member. Redis
// keeps a repeat in a small hash unless it is told to look, so no hash has one.
func payload(g *gen) {
	var out strings.Builder
	w, n := rdb.NewPayloadWriter(&out, rdb.Redis72), g.IntN(5)
	name := func() []byte { return []byte(g.memberName()) }
	var each func(i int)
	switch g.IntN(5) {
	case 0:
		w.String(name())
		n = 0
	case 1:
		w.BeginList(n)
		each = func(int) { w.Element(name()) }
	case 2:
		w.BeginSet(n, false)
		each = func(int) { w.Element(name()) }
	case 3:
		w.BeginZSet(n)
		each = func(int) { w.Scored(name(), float64(g.IntN(g.scores))) }
	case 4:
		w.BeginHash(n, 0, false)
		each = func(i int) { w.Field([]byte{'a' + byte(i)}, name(), 0) }
	}
	for i := range n {
		each(i)
	}
	_ = w.Close() // A strings.Builder never fails.
	g.add(out.String())
}
