package lua

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonToken is a kind of token, by the name that cjson's messages give it.
type jsonToken string

const (
	objectBegin  jsonToken = "T_OBJ_BEGIN"
	objectEnd    jsonToken = "T_OBJ_END"
	arrayBegin   jsonToken = "T_ARR_BEGIN"
	arrayEnd     jsonToken = "T_ARR_END"
	stringToken  jsonToken = "T_STRING"
	numberToken  jsonToken = "T_NUMBER"
	booleanToken jsonToken = "T_BOOLEAN"
	nullToken    jsonToken = "T_NULL"
	colonToken   jsonToken = "T_COLON"
	commaToken   jsonToken = "T_COMMA"
	endToken     jsonToken = "T_END"

	invalidToken     jsonToken = "invalid token"
	invalidNumber    jsonToken = "invalid number"
	invalidEscape    jsonToken = "invalid escape code"
	invalidUnicode   jsonToken = "invalid unicode escape code"
	unfinishedString jsonToken = "unexpected end of string"
)

var jsonPunctuation = [256]jsonToken{
	0: endToken, '{': objectBegin, '}': objectEnd, '[': arrayBegin, ']': arrayEnd, ':': colonToken, ',': commaToken,
}

type jsonDecoder struct {
	*jsonModule
	l        *Thread
	text     string
	position int
	marked   Value // the metatable for arrays

	token  jsonToken
	start  int   // of the token, or of the fault in it
	scalar Value // the token's value, if it has one
}

func (j *jsonModule) decode(l *Thread) int {
	checkOneArgument(l)
	d := jsonDecoder{jsonModule: j, l: l, text: CheckString(l, 1), marked: Nil}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		return Errorf(l, "JSON parser does not support UTF-16 or UTF-32")
	}
	if j.markArrays == on {
		d.marked = stateOf(l).arrayMeta
	}
	d.advance()
	v := d.value(1)
	d.advance()
	d.expect(endToken, "the end")
	return push(l, v)
}

func (d *jsonDecoder) expect(token jsonToken, description string) {
	if d.token != token {
		Errorf(d.l, "Expected %s but found %s at character %d", description, d.token, d.start+1)
	}
}

// value reads the value that starts with the current token, and stops at its last.
func (d *jsonDecoder) value(depth int) Value {
	if d.scalar != nil {
		return d.scalar
	}
	if d.token != objectBegin {
		d.expect(arrayBegin, "value")
	}
	if depth > min(d.decodeDepth, maxJSONDepth) {
		Errorf(d.l, "Found too many nested data structures (%d) at character %d", depth, d.position)
	}
	if d.token == objectBegin {
		return d.object(depth)
	}
	return d.array(depth)
}

func (d *jsonDecoder) object(depth int) Value {
	t := NewTable(0, 1)
	if d.advance(); d.token == objectEnd {
		return t
	}
	for {
		d.expect(stringToken, "object key string")
		key := d.scalar
		d.advance()
		d.expect(colonToken, "colon")
		d.advance()
		t.RawSet(key, d.value(depth+1))
		if d.advance(); d.token == objectEnd {
			return t
		}
		d.expect(commaToken, "comma or object end")
		d.advance()
	}
}

func (d *jsonDecoder) array(depth int) Value {
	t := NewTable(4, 0)
	t.Metatable = d.marked
	if d.advance(); d.token == arrayEnd {
		return t
	}
	for i := 1; ; i++ {
		t.RawSetInt(i, d.value(depth+1))
		if d.advance(); d.token == arrayEnd {
			return t
		}
		d.expect(commaToken, "comma or array end")
		d.advance()
	}
}

// advance reads the next token.
func (d *jsonDecoder) advance() {
	d.start = skip(d.text, d.position, func(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' })
	d.position, d.scalar = d.start, nil
	rest := d.text[d.start:]
	switch c := byteAt(rest, 0); {
	case jsonPunctuation[c] != "":
		d.token = jsonPunctuation[c]
		d.position++
	case c == '"':
		d.readString()
	case c == '-' || isDigit(c):
		d.readNumber(rest)
	case strings.HasPrefix(rest, "true"):
		d.accept(booleanToken, True, 4)
	case strings.HasPrefix(rest, "false"):
		d.accept(booleanToken, False, 5)
	case strings.HasPrefix(rest, "null"):
		d.accept(nullToken, jsonNull, 4)
	case d.decodeInvalid == on && isLaxNumber(rest):
		d.readNumber(rest)
	default:
		d.token = invalidToken
	}
}

func (d *jsonDecoder) accept(token jsonToken, v Value, length int) {
	d.token, d.scalar = token, v
	d.position += length
}

// isLaxNumber reports whether text starts like a number that C takes and JSON does not.
func isLaxNumber(text string) bool {
	if text[0] == '+' {
		return true
	}
	text = strings.TrimPrefix(text, "-")
	if byteAt(text, 0) == '0' {
		return byteAt(text, 1)|0x20 == 'x' || isDigit(byteAt(text, 1))
	}
	return hasPrefixFold(text, "inf") || hasPrefixFold(text, "nan")
}

func (d *jsonDecoder) readNumber(text string) {
	if f, length := parseFloatPrefix(text); length > 0 && (d.decodeInvalid == on || !isLaxNumber(text)) {
		d.accept(numberToken, number(f), length)
	} else {
		d.token = invalidNumber
	}
}

func (d *jsonDecoder) readString() {
	var b []byte
	for i := d.start + 1; ; {
		end := skip(d.text, i, func(c byte) bool { return c != '"' && c != '\\' && c != 0 })
		plain, fault := d.text[i:end], unfinishedString
		switch byteAt(d.text, end) {
		case '"':
			if b != nil {
				plain = string(append(b, plain...))
			}
			d.accept(stringToken, String(plain), end+1-d.start)
			return
		case '\\':
			var length int
			b, length, fault = appendUnescaped(append(b, plain...), d.text[end:])
			i = end + length
		}
		if fault != "" {
			d.token, d.start = fault, end
			return
		}
	}
}

// appendUnescaped decodes the escape at the start of text.
func appendUnescaped(b []byte, text string) (_ []byte, length int, fault jsonToken) {
	if i := strings.IndexByte(jsonEscapeLetters, byteAt(text, 1)); i >= 0 {
		return append(b, jsonEscaped[i]), 2, ""
	} else if byteAt(text, 1) != 'u' {
		return b, 0, invalidEscape
	}
	r, length := codeUnit(text), 6
	if utf16.IsSurrogate(r) {
		if r, length = utf16.DecodeRune(r, codeUnit(text[6:])), 12; r == utf8.RuneError {
			r = -1
		}
	}
	if r < 0 {
		return b, 0, invalidUnicode
	}
	return utf8.AppendRune(b, r), length, ""
}

// codeUnit returns the value of the \uXXXX at the start of text, or -1.
func codeUnit(text string) rune {
	if len(text) >= 6 && text[:2] == `\u` {
		if n, err := strconv.ParseUint(text[2:6], 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}
