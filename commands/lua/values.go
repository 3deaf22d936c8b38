package lua

import (
	"maps"
	"slices"

	glua "github.com/yuin/gopher-lua"
)

// NewTable returns an empty table with room for so many items and string keys.
func NewTable(items, fields int) *Table {
	return (*Thread)(nil).CreateTable(min(items, denseLimit), fields)
}

// Strings returns a list of copies of items.
func Strings(items [][]byte) *Table {
	t := NewTable(len(items), 0)
	for i, item := range items {
		t.RawSetInt(i+1, String(item))
	}
	return t
}

// Index returns t[i], ignoring metatables.
func Index(t *Table, i int) Value {
	if 0 < i && i < denseLimit {
		return t.RawGetInt(i)
	}
	return t.RawGetH(Number(i))
}

// Len returns #t.
//
// A list with holes has several valid lengths. Which one Lua picks depends on how the table was
// built, which is not known here: a short, well-filled list is taken to come from a constructor,
// and so to end at its last item.
func Len(t *Table) int {
	const short = 16
	low, high := 0, 1
	for Index(t, high) != Nil && high < 1<<52 {
		low, high = high, high*2
	}
	for high-low > 1 {
		if middle := (low + high) / 2; Index(t, middle) != Nil {
			low = middle
		} else {
			high = middle
		}
	}
	if low >= short {
		return low
	}
	last := t.Len()
	if last == low || last > 4*short {
		return low
	}
	filled := 0
	for i := 1; i <= last; i++ {
		if t.RawGetInt(i) != Nil {
			filled++
		}
	}
	if last <= 3 || 2*filled >= last {
		return last
	}
	return low
}

// Library returns a read-only table of functions and other fields.
func (s *State) Library(funcs map[string]GoFunc, fields map[string]Value) *Table {
	return s.protect(tableOf(funcs, fields))
}

func tableOf(funcs map[string]GoFunc, fields map[string]Value) *Table {
	t := NewTable(0, len(funcs)+len(fields))
	for _, name := range slices.Sorted(maps.Keys(funcs)) {
		t.RawSetString(name, goFunction(funcs[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		t.RawSetString(name, fields[name])
	}
	return t
}

func goFunction(f GoFunc) *Function { return &Function{IsG: true, GFunction: f} }

func metatable(event string, handler Value) *Table {
	t := NewTable(0, 2)
	t.RawSetString(event, handler)
	return t
}

// metafield returns a field of v's metatable, or Nil. Only tables and userdata have their own.
func metafield(v Value, event string) Value {
	meta := Nil
	switch v := v.(type) {
	case *Table:
		meta = v.Metatable
	case *glua.LUserData:
		meta = v.Metatable
	}
	if t, ok := meta.(*Table); ok {
		return t.RawGetString(event)
	}
	return Nil
}

const readOnlyMessage = "Attempt to modify a readonly table"

// protect returns a read-only view of t.
func (s *State) protect(t *Table) *Table {
	meta := metatable("__index", t)
	meta.RawSetString("__newindex", goFunction(func(l *Thread) int { return Errorf(l, readOnlyMessage) }))
	proxy := NewTable(0, 0)
	proxy.Metatable = meta
	s.readOnly[proxy], s.views[t] = t, proxy
	return proxy
}

// contents returns the table that holds t's entries: t itself, unless it is read-only.
func contents(l *Thread, t *Table) *Table {
	if t.Metatable != Nil {
		if behind := stateOf(l).readOnly[t]; behind != nil {
			return behind
		}
	}
	return t
}

func checkWritable(l *Thread, t *Table) {
	if contents(l, t) != t {
		Raise(l, String(readOnlyMessage))
	}
}

func missingGlobal(l *Thread) int {
	name, ok := ToString(l.Get(2))
	if !ok {
		return Errorf(l, "Second argument to luaProtectedTableError must be a string or number")
	}
	return Errorf(l, "Script attempted to access nonexistent global variable '%s'", name)
}

// ToString returns the text of a string or a number.
func ToString(v Value) (string, bool) {
	switch v := v.(type) {
	case String:
		return string(v), true
	case Number:
		return FormatNumber(float64(v)), true
	}
	return "", false
}

// ToNumber returns the value of a number or of a string that spells one.
func ToNumber(v Value) (float64, bool) {
	switch v := v.(type) {
	case Number:
		return float64(v), true
	case String:
		return ParseNumber(string(v))
	}
	return 0, false
}

// CheckString returns argument n as a string, or raises an error.
func CheckString(l *Thread, n int) string {
	text, ok := ToString(l.Get(n))
	if !ok {
		typeError(l, n, "string")
	}
	return text
}

// CheckNumber returns argument n as a number, or raises an error.
func CheckNumber(l *Thread, n int) float64 {
	f, ok := ToNumber(l.Get(n))
	if !ok {
		typeError(l, n, "number")
	}
	return f
}

// CheckInt returns argument n as a C int, or raises an error.
func CheckInt(l *Thread, n int) int { return int(int32(ToInt64(CheckNumber(l, n)))) }

// CheckTable returns argument n if it is a table, or raises an error.
func CheckTable(l *Thread, n int) *Table {
	t, ok := l.Get(n).(*Table)
	if !ok {
		typeError(l, n, "table")
	}
	return t
}

func checkFunction(l *Thread, n int) *Function {
	fn, ok := l.Get(n).(*Function)
	if !ok {
		typeError(l, n, "function")
	}
	return fn
}

func checkAny(l *Thread, n int) Value {
	if n > l.GetTop() {
		argError(l, n, "value expected")
	}
	return l.Get(n)
}

func optInt(l *Thread, n, otherwise int) int {
	if l.Get(n) == Nil {
		return otherwise
	}
	return CheckInt(l, n)
}

func optString(l *Thread, n int, otherwise string) string {
	if l.Get(n) == Nil {
		return otherwise
	}
	return CheckString(l, n)
}

// checkSize refuses to build a string of that many bytes if it is too long.
func checkSize(l *Thread, bytes int) {
	if bytes > maxString {
		Errorf(l, "resulting string too large")
	}
}

// hasRoom reports whether a GoFunc may push n more values.
func hasRoom(l *Thread, n int) bool { return l.GetTop()+n <= maxResults }

// push pushes the results of a GoFunc and returns their count.
func push(l *Thread, results ...Value) int {
	for _, v := range results {
		l.Push(v)
	}
	return len(results)
}

// smallIntegers spares the commonest numbers an allocation.
var smallIntegers = func() (values [1024]Value) {
	for i := range values {
		values[i] = Number(i)
	}
	return values
}()

func integer(i int) Value {
	if uint(i) < uint(len(smallIntegers)) {
		return smallIntegers[i]
	}
	return Number(i)
}

func number(f float64) Value {
	if i := int(f); 0 < i && i < len(smallIntegers) && float64(i) == f {
		return smallIntegers[i]
	}
	return Number(f)
}

// call calls fn and returns its first result.
func call(l *Thread, fn Value, args ...Value) Value {
	l.Push(fn)
	l.Call(push(l, args...), 1)
	result := l.Get(-1)
	l.Pop(1)
	return result
}
