//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"math"
)

const (
	// maxTokenBytes bounds one line or bulk string of a reply.
	maxTokenBytes = 64 << 10
	maxValueBytes = maxTokenBytes / 2
)

// token is one RESP2 value, or the header of an array.
type token struct {
	kind byte
	n    int    // an integer's value, or a length; -1 for a null
	text []byte // valid until the next read
}

func (t token) String() string {
	switch {
	case t.kind == ':':
		return fmt.Sprintf("integer %d", t.n)
	case t.n < 0:
		return "null"
	case t.kind == '*':
		return fmt.Sprintf("array of %d", t.n)
	}
	return fmt.Sprintf("%.60q", t.text)
}

// replyError is an error that the server sent.
type replyError string

func (e replyError) Error() string { return fmt.Sprintf("error reply %.200q", string(e)) }

// parseInt reads a decimal number of at most 18 digits. Unlike the server's
// parser it takes leading zeros.
func parseInt(b []byte) (n int, ok bool) {
	digits, negative := bytes.CutPrefix(b, []byte("-"))
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + int(digit-'0')
	}
	if negative {
		n = -n
	}
	return n, len(digits) > 0 && len(digits) <= 18
}

// replyReader checks replies as they stream by, without allocating.
type replyReader struct {
	in     *bufio.Reader
	values valueChecker
}

func (r *replyReader) token() (token, error) {
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return token{}, err
	}
	if len(line) < 3 {
		return token{}, fmt.Errorf("malformed reply %q", line)
	}
	t := token{kind: line[0], text: line[1 : len(line)-2]}
	switch t.kind {
	case '+':
		return t, nil
	case '-':
		return t, replyError(t.text)
	}
	var ok bool
	if t.n, ok = parseInt(t.text); !ok || t.kind != ':' && t.kind != '$' && t.kind != '*' {
		return t, fmt.Errorf("malformed reply %.60q", line)
	}
	if t.kind == '$' && t.n >= 0 {
		body, err := r.in.Peek(t.n + 2)
		if err != nil {
			return t, err
		}
		t.text = body[:t.n]
		_, err = r.in.Discard(len(body))
		return t, err
	}
	return t, nil
}

// want describes an acceptable reply.
type want struct {
	form   form
	lo, hi int
}

type form uint8

const (
	formStatus    form = iota
	formInt            // in [lo, hi]
	formText           // a bulk string that is not null
	formNumeral        // the integer lo, in a bulk string
	formValue          // a value whose id is lo, modulo hi
	formArray          // lo to hi elements, none of them null or an error
	formAnyValues      // an array of hi values
	formValues         // an array of the values with ids [lo, hi), in order
)

var (
	status   = want{form: formStatus}
	anyText  = want{form: formText}
	anyValue = valueModulo(0, 1)
	anyArray = want{formArray, 0, math.MaxInt}
	zeroOne  = between(0, 1)
	positive = between(1, math.MaxInt)
)

func between(lo, hi int) want       { return want{formInt, lo, hi} }
func integer(n int) want            { return between(n, n) }
func numeral(n int) want            { return want{form: formNumeral, lo: n} }
func valueModulo(id, base int) want { return want{formValue, id, base} }
func valueOf(id int) want           { return valueModulo(id, math.MaxInt) }
func arrayOf(n int) want            { return want{formArray, n, n} }
func anyValues(n int) want          { return want{form: formAnyValues, hi: n} }
func valuesOf(from, to int) want    { return want{formValues, from, to} }

func (w want) String() string {
	switch w.form {
	case formStatus:
		return "a status"
	case formInt:
		return fmt.Sprintf("an integer from %d to %d", w.lo, w.hi)
	case formText:
		return "a string"
	case formNumeral:
		return fmt.Sprintf(`"%d"`, w.lo)
	case formValue:
		return fmt.Sprintf("an intact value with id %d (modulo %d)", w.lo, w.hi)
	case formAnyValues:
		return fmt.Sprintf("an array of %d values", w.hi)
	case formArray:
		return fmt.Sprintf("an array of %d to %d", w.lo, w.hi)
	}
	return fmt.Sprintf("the values with ids %d to %d", w.lo, w.hi-1)
}

// check reads one whole reply and fails unless it is what w describes.
func (r *replyReader) check(w want) error {
	t, err := r.token()
	if err != nil {
		return err
	}
	if !r.matches(t, w) {
		return fmt.Errorf("got %v, want %v", t, w)
	}
	switch w.form {
	case formArray:
		return r.skip(t.n)
	case formAnyValues:
		for n := t.n; n > 0 && err == nil; n-- {
			err = r.check(anyValue)
		}
	case formValues:
		for id := w.lo; id < w.hi && err == nil; id++ {
			err = r.check(valueOf(id))
		}
	}
	return err
}

func (r *replyReader) matches(t token, w want) bool {
	switch w.form {
	case formStatus:
		return t.kind == '+'
	case formInt:
		return t.kind == ':' && w.lo <= t.n && t.n <= w.hi
	case formArray:
		return t.kind == '*' && w.lo <= t.n && t.n <= w.hi
	case formValues, formAnyValues:
		return t.kind == '*' && t.n == w.hi-w.lo
	}
	if t.kind != '$' || t.n < 0 {
		return false
	}
	switch w.form {
	case formNumeral:
		n, ok := parseInt(t.text)
		return ok && n == w.lo
	case formValue:
		id, ok := r.values.identify(t.text)
		return ok && id%w.hi == w.lo
	}
	return true
}

// skip reads past n values of any depth.
func (r *replyReader) skip(n int) error {
	for ; n > 0; n-- {
		t, err := r.token()
		if err != nil {
			return err
		}
		if t.n < 0 && t.kind != ':' {
			return fmt.Errorf("got %v inside an array", t)
		}
		if t.kind == '*' {
			n += t.n
		}
	}
	return nil
}
