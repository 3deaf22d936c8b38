package lua

import glua "github.com/yuin/gopher-lua"

var tableFuncs = map[string]GoFunc{
	"concat": tableConcat, "foreach": tableForEach, "foreachi": tableForEachItem,
	"getn":   func(l *Thread) int { return push(l, integer(Len(CheckTable(l, 1)))) },
	"insert": tableInsert, "maxn": tableMaxN, "remove": tableRemove, "sort": tableSort,
	"setn": func(l *Thread) int { CheckTable(l, 1); return Errorf(l, "'setn' is obsolete") },
}

func tableConcat(l *Thread) int {
	separator, t := optString(l, 2, ""), CheckTable(l, 1)
	first, last := optInt(l, 3, 1), optInt(l, 4, Len(t))
	b := stateOf(l).takeBuffer()
	for i := first; i <= last; i++ {
		var ok bool
		if b, ok = appendText(l, b, Index(t, i)); !ok {
			return Errorf(l, "invalid value (%s) at index %d in table for 'concat'", Index(t, i).Type(), i)
		}
		if i < last {
			checkSize(l, len(b)+len(separator))
			b = append(b, separator...)
		}
	}
	return pushBuffer(l, b)
}

func tableForEach(l *Thread) int {
	t, fn := contents(l, CheckTable(l, 1)), checkFunction(l, 2)
	for key, v := t.Next(Nil); key != Nil; key, v = t.Next(key) {
		if result := call(l, fn, key, v); result != Nil {
			return push(l, result)
		}
	}
	return 0
}

func tableForEachItem(l *Thread) int {
	t, fn := CheckTable(l, 1), checkFunction(l, 2)
	for i := range Len(t) {
		if result := call(l, fn, integer(i+1), Index(t, i+1)); result != Nil {
			return push(l, result)
		}
	}
	return 0
}

func tableInsert(l *Thread) int {
	t := CheckTable(l, 1)
	end := Len(t) + 1
	position := end
	if top := l.GetTop(); top == 3 {
		position = CheckInt(l, 2)
	} else if top != 2 {
		return Errorf(l, "wrong number of arguments to 'insert'")
	}
	checkWritable(l, t)
	for s := stateOf(l); end > position; end-- {
		s.poll()
		t.RawSetInt(end, Index(t, end-1))
	}
	t.RawSetInt(position, l.Get(-1))
	return 0
}

func tableRemove(l *Thread) int {
	t := CheckTable(l, 1)
	last := Len(t)
	position := optInt(l, 2, last)
	if position < 1 || position > last {
		return 0
	}
	removed := Index(t, position)
	for s := stateOf(l); position < last; position++ {
		s.poll()
		t.RawSetInt(position, Index(t, position+1))
	}
	t.RawSetInt(last, Nil)
	return push(l, removed)
}

func tableMaxN(l *Thread) int {
	t, highest := CheckTable(l, 1), Number(0)
	for key, _ := t.Next(Nil); key != Nil; key, _ = t.Next(key) {
		if n, ok := key.(Number); ok {
			highest = max(highest, n)
		}
	}
	return push(l, highest)
}

func tableSort(l *Thread) int {
	s := sorter{l: l, state: stateOf(l), t: CheckTable(l, 1)}
	if l.Get(2) != Nil {
		s.order = checkFunction(l, 2)
	}
	s.sort(1, Len(s.t))
	return 0
}

// sorter is a median-of-three quicksort that makes the same comparisons as Lua's, so that items
// that tie end in the same order.
type sorter struct {
	l     *Thread
	state *State
	t     *Table
	order *Function
}

func (s *sorter) less(a, b Value) bool {
	s.state.poll()
	if s.order == nil {
		return s.l.LessThan(a, b)
	}
	return glua.LVAsBool(call(s.l, s.order, a, b))
}

func (s *sorter) swap(i, j int) {
	a, b := Index(s.t, i), Index(s.t, j)
	s.t.RawSetInt(i, b)
	s.t.RawSetInt(j, a)
}

// orderPair puts two items in order, and reports whether they were not.
func (s *sorter) orderPair(i, j int) bool {
	wrong := s.less(Index(s.t, j), Index(s.t, i))
	if wrong {
		s.swap(i, j)
	}
	return wrong
}

func (s *sorter) sort(low, high int) {
	for low < high {
		if s.orderPair(low, high); high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !s.orderPair(low, middle) {
			s.orderPair(middle, high)
		}
		if high-low == 2 {
			return
		}
		// Only the smaller part recurses.
		if p := s.partition(low, middle, high); p-low < high-p {
			s.sort(low, p-1)
			low = p + 1
		} else {
			s.sort(p+1, high)
			high = p - 1
		}
	}
}

// partition splits the range around the item in the middle, and returns where that ends up.
func (s *sorter) partition(low, middle, high int) int {
	const invalid = "invalid order function for sorting"
	pivot := Index(s.t, middle)
	s.swap(middle, high-1)
	for i, j := low+1, high-2; ; i, j = i+1, j-1 {
		for ; s.less(Index(s.t, i), pivot); i++ {
			if i > high {
				Errorf(s.l, invalid)
			}
		}
		for ; s.less(pivot, Index(s.t, j)); j-- {
			if j < low {
				Errorf(s.l, invalid)
			}
		}
		if j < i {
			s.swap(high-1, i)
			return i
		}
		s.swap(i, j)
	}
}
