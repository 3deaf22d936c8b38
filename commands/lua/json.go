package lua

import (
	"fmt"
	"math"
	"slices"

	glua "github.com/yuin/gopher-lua"
)

// jsonNull is cjson.null.
var jsonNull Value = &glua.LUserData{Metatable: Nil}

const (
	// maxJSONDepth holds whatever the depth settings say.
	maxJSONDepth = maxResults

	// arrayMark is the metatable field that makes a table encode as an array even if it is empty.
	arrayMark = "__is_cjson_array"
)

// The values of a switch.
const (
	off = iota
	on
	asNull
)

// jsonModule is one cjson table's settings, which last from script to script as in Redis.
type jsonModule struct {
	sparseConvert, sparseRatio, sparseSafe int
	encodeDepth, decodeDepth               int
	encodeInvalid, decodeInvalid           int
	precision                              int
	keepBuffer                             int // has no effect that scripts can see
	markArrays                             int
}

func newJSONModule() *Table {
	j := &jsonModule{sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000, decodeInvalid: on, precision: 14, keepBuffer: on}
	return tableOf(map[string]GoFunc{
		"encode": j.encode,
		"decode": j.decode,
		"new":    func(l *Thread) int { return push(l, newJSONModule()) },
		"encode_sparse_array": settings(switchSetting(&j.sparseConvert),
			integerSetting(&j.sparseRatio, 0, math.MaxInt32), integerSetting(&j.sparseSafe, 0, math.MaxInt32)),
		"encode_max_depth":           settings(integerSetting(&j.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           settings(integerSetting(&j.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    settings(integerSetting(&j.precision, 1, 14)),
		"encode_keep_buffer":         settings(switchSetting(&j.keepBuffer)),
		"encode_invalid_numbers":     settings(switchSetting(&j.encodeInvalid, "null")),
		"decode_invalid_numbers":     settings(switchSetting(&j.decodeInvalid)),
		"decode_array_with_array_mt": settings(switchSetting(&j.markArrays)),
	}, map[string]Value{"null": jsonNull, "_NAME": String("cjson"), "_VERSION": String("2.1.0")})
}

// setting takes a new value from argument n, unless that is nil, and returns the current one.
type setting func(l *Thread, n int) Value

func settings(list ...setting) GoFunc {
	return func(l *Thread) int {
		if l.GetTop() > len(list) {
			return argError(l, len(list)+1, "found too many arguments")
		}
		l.SetTop(len(list))
		for i, apply := range list {
			l.Push(apply(l, i+1))
		}
		return len(list)
	}
}

func integerSetting(value *int, low, high int) setting {
	return func(l *Thread, n int) Value {
		i := optInt(l, n, *value)
		if i < low || i > high {
			argError(l, 1, fmt.Sprintf("expected integer between %d and %d", low, high))
		}
		*value = i
		return integer(i)
	}
}

func switchSetting(value *int, more ...string) setting {
	names := append([]string{"off", "on"}, more...)
	return func(l *Thread, n int) Value {
		switch l.Get(n) {
		case Nil:
		case False:
			*value = off
		case True:
			*value = on
		default:
			i := slices.Index(names, CheckString(l, n))
			if i < 0 {
				argError(l, n, "invalid option '"+CheckString(l, n)+"'")
			}
			*value = i
		}
		if *value > on {
			return String(names[*value])
		}
		return Bool(*value == on)
	}
}

func checkOneArgument(l *Thread) {
	if l.GetTop() != 1 {
		argError(l, 1, "expected 1 argument")
	}
}

func (j *jsonModule) encode(l *Thread) int {
	checkOneArgument(l)
	return pushBuffer(l, j.appendValue(l, stateOf(l).takeBuffer(), l.Get(1), 0))
}

func cannotSerialise(l *Thread, v Value, reason string) {
	Errorf(l, "Cannot serialise %s: %s", v.Type(), reason)
}

func (j *jsonModule) appendValue(l *Thread, b []byte, v Value, depth int) []byte {
	checkSize(l, len(b))
	switch v := v.(type) {
	case String:
		return appendJSONString(l, b, string(v))
	case Number:
		return j.appendNumber(l, b, float64(v))
	case Bool:
		return append(b, v.String()...)
	case *Table:
		return j.appendTable(l, b, contents(l, v), depth+1)
	}
	if v != Nil && v != jsonNull {
		cannotSerialise(l, v, "type not supported")
	}
	return append(b, "null"...)
}

func (j *jsonModule) appendNumber(l *Thread, b []byte, f float64) []byte {
	switch {
	case isFinite(f):
	case j.encodeInvalid == off:
		cannotSerialise(l, Number(f), "must not be NaN or Inf")
	case j.encodeInvalid == asNull:
		return append(b, "null"...)
	case math.IsNaN(f):
		return append(b, "nan"...)
	}
	if j.precision == 14 {
		return AppendNumber(b, f)
	}
	return appendFloat(b, f, 'g', j.precision)
}

// jsonEscapes holds the escape for each byte that needs one.
var jsonEscapes = func() (escapes [256]string) {
	for c := range ' ' {
		escapes[c] = fmt.Sprintf(`\u%04x`, c)
	}
	escapes[0x7f] = `\u007f`
	for i := range len(jsonEscaped) {
		escapes[jsonEscaped[i]] = `\` + jsonEscapeLetters[i:i+1]
	}
	return escapes
}()

const (
	jsonEscaped       = "\"\\/\b\f\n\r\t"
	jsonEscapeLetters = `"\/bfnrt`
)

func appendJSONString(l *Thread, b []byte, text string) []byte {
	b = append(b, '"')
	start := 0
	for i := range len(text) {
		if escape := jsonEscapes[text[i]]; escape != "" {
			checkSize(l, len(b))
			b = append(append(b, text[start:i]...), escape...)
			start = i + 1
		}
	}
	return append(append(b, text[start:]...), '"')
}

// arrayLength returns how many items t has as an array, or -1 if it is an object.
func (j *jsonModule) arrayLength(l *Thread, t *Table) int {
	if glua.LVAsBool(metafield(t, arrayMark)) {
		return Len(t)
	}
	count, highest := listShape(t)
	if j.sparseRatio > 0 && highest > count*j.sparseRatio && highest > j.sparseSafe {
		if j.sparseConvert == off {
			cannotSerialise(l, t, "excessively sparse array")
		}
		return -1
	}
	if highest == 0 {
		return -1
	}
	return highest
}

func (j *jsonModule) appendTable(l *Thread, b []byte, t *Table, depth int) []byte {
	stateOf(l).poll()
	if depth > min(j.encodeDepth, maxJSONDepth) {
		Errorf(l, "Cannot serialise, excessive nesting (%d)", depth)
	}
	if length := j.arrayLength(l, t); length >= 0 {
		checkSize(l, length)
		b = append(b, '[')
		for i := range length {
			if i > 0 {
				b = append(b, ',')
			}
			b = j.appendValue(l, b, Index(t, i+1), depth)
		}
		return append(b, ']')
	}
	b = append(b, '{')
	start := len(b)
	for key, v := t.Next(Nil); key != Nil; key, v = t.Next(key) {
		if len(b) > start {
			b = append(b, ',')
		}
		switch k := key.(type) {
		case String:
			b = appendJSONString(l, b, string(k))
		case Number:
			b = append(j.appendNumber(l, append(b, '"'), float64(k)), '"')
		default:
			cannotSerialise(l, key, "table key must be a number or string")
		}
		b = j.appendValue(l, append(b, ':'), v, depth)
	}
	return append(b, '}')
}
