package lua

import (
	"math"

	glua "github.com/yuin/gopher-lua"
)

// operators are what the tree pass calls in place of the VM's instructions. Each has one result.
var operators = map[string]GoFunc{
	"..":    concat,
	"#":     length,
	"-":     arithmeticOperator("__unm", func(a, _ float64) float64 { return -a }),
	"%":     arithmeticOperator("__mod", func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }),
	"^":     arithmeticOperator("__pow", power),
	"bound": loopBound,
	"fill":  fill,
}

// stringArithmetic goes in the strings' metatable, which the VM asks before it would read a
// string as a number by Go's rules.
var stringArithmetic = map[string]GoFunc{
	"__add": arithmeticOperator("__add", func(a, b float64) float64 { return a + b }),
	"__sub": arithmeticOperator("__sub", func(a, b float64) float64 { return a - b }),
	"__mul": arithmeticOperator("__mul", func(a, b float64) float64 { return a * b }),
	"__div": arithmeticOperator("__div", func(a, b float64) float64 { return a / b }),
}

const arithmetic = "perform arithmetic on"

func arithmeticOperator(event string, apply func(a, b float64) float64) GoFunc {
	return func(l *Thread) int {
		left, right := l.Get(1), l.Get(-1)
		a, leftOK := ToNumber(left)
		b, rightOK := ToNumber(right)
		if leftOK && rightOK {
			return push(l, number(apply(a, b)))
		}
		return push(l, binaryEvent(l, event, arithmetic, 0, left, right, leftOK))
	}
}

// binaryEvent applies a metamethod to the operands numbered n and n+1, or blames one of them.
func binaryEvent(l *Thread, event, action string, n int, left, right Value, leftOK bool) Value {
	handler := metafield(left, event)
	if handler == Nil {
		handler = metafield(right, event)
	}
	if handler == Nil {
		if leftOK {
			n, left = n+1, right
		}
		Raise(l, frameAt(l, 1).operandError(action, n, left.Type().String()))
	}
	return call(l, handler, left, right)
}

// power is math.Pow, but exact for the powers of ten that scripts round with.
func power(a, b float64) float64 {
	if a == 10 && b == math.Trunc(b) && math.Abs(b) < 400 {
		return math.Pow10(int(b))
	}
	return cNaN(math.Pow(a, b), a)
}

// cNaN gives a result that is not a number the sign that it has in C, where it shows.
func cNaN(result, argument float64) float64 {
	switch {
	case !math.IsNaN(result):
		return result
	case math.IsNaN(argument):
		return argument
	}
	return math.Copysign(result, -1)
}

func concat(l *Thread) int {
	b := stateOf(l).takeBuffer()
	for i := range l.GetTop() {
		var ok bool
		if b, ok = appendText(l, b, l.Get(i+1)); !ok {
			return concatPairwise(l)
		}
	}
	return pushBuffer(l, b)
}

// appendText appends v if it is a string or a number.
func appendText(l *Thread, b []byte, v Value) ([]byte, bool) {
	switch v := v.(type) {
	case String:
		checkSize(l, len(b)+len(v))
		return append(b, v...), true
	case Number:
		return AppendNumber(b, float64(v)), true
	}
	return b, false
}

// concatPairwise works from the right, as metamethods must see it.
func concatPairwise(l *Thread) int {
	right := l.Get(-1)
	for n := l.GetTop() - 1; n > 0; n-- {
		left := l.Get(n)
		a, leftOK := ToString(left)
		if b, rightOK := ToString(right); leftOK && rightOK {
			checkSize(l, len(a)+len(b))
			right = String(a + b)
		} else {
			right = binaryEvent(l, "__concat", "concatenate", n-1, left, right, leftOK)
		}
	}
	return push(l, right)
}

func length(l *Thread) int {
	switch v := l.Get(1).(type) {
	case String:
		return push(l, integer(len(v)))
	case *glua.LTable:
		return push(l, integer(Len(v)))
	default:
		return push(l, binaryEvent(l, "__len", "get length of", 0, v, Nil, false))
	}
}

func loopBound(l *Thread) int {
	if v := l.Get(1); v.Type() == glua.LTNumber {
		return push(l, v)
	}
	f, ok := ToNumber(l.Get(1))
	if !ok {
		return Errorf(l, "'for' %s must be a number", l.Get(2))
	}
	return push(l, number(f))
}

// fill(t, i, ...) stores the values from t[i] on, and returns t.
func fill(l *Thread) int {
	t, first := CheckTable(l, 1), CheckInt(l, 2)
	for i := range l.GetTop() - 2 {
		t.RawSetInt(first+i, l.Get(i+3))
	}
	return push(l, t)
}
