//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/resptest"
)

const (
	// maxTokenBytes bounds one line of a reply, or a bulk string whose bytes are checked.
	maxTokenBytes = 64 << 10
	maxValueBytes = maxTokenBytes / 2
)

// token is one value, or the header of an array. RESP3's kinds pass for those that RESP2 has in their place.
type token struct {
	kind resptest.Kind
	n    int    // an integer's value, or a length
	text []byte // valid until the next read; nil if it is longer than maxTokenBytes
}

func (t token) String() string {
	switch t.kind {
	case resptest.Int:
		return fmt.Sprintf("integer %d", t.n)
	case resptest.Array:
		return fmt.Sprintf("array of %d", t.n)
	}
	return fmt.Sprintf("%.60q", t.text)
}

// replyError is an error that the server sent.
type replyError string

func (e replyError) Error() string { return fmt.Sprintf("error reply %.200q", string(e)) }

// mismatchError is for a reply that is not the one wanted.
type mismatchError struct {
	got  string
	want want
}

func (e mismatchError) Error() string { return fmt.Sprintf("got %s, want %v", e.got, e.want) }

// errNull is for a null at any depth: the workloads read only what they wrote.
var errNull = errors.New("got a null")

// replyReader checks replies as they stream by, without allocating.
type replyReader struct {
	in     *bufio.Reader
	values valueChecker
}

func (r *replyReader) token() (token, error) {
	kind, text, n, err := resptest.ReadHeader(r.in)
	t := token{kind, n, text}
	switch kind {
	case resptest.Error:
		err = replyError(text)
	case resptest.NullBulk, resptest.NullArray, resptest.Null:
		err = errNull
	case resptest.Int:
		t.n, err = strconv.Atoi(string(text))
	case resptest.Map, resptest.Set, resptest.Push:
		t.kind = resptest.Array
	case resptest.Double:
		t.kind = resptest.Bulk
	case resptest.Bulk, resptest.Verbatim:
		if t.kind = resptest.Bulk; n+2 > maxTokenBytes {
			_, err = r.in.Discard(n + 2)
		} else if t.text, err = r.in.Peek(n + 2); err == nil {
			t.text = t.text[:n]
			_, err = r.in.Discard(n + 2)
		}
	}
	return t, err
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
	formText           // a bulk string
	formWord           // a status, or the bulk string that a script of Kvrocks makes of it
	formNumeral        // the integer lo, in a bulk string
	formValue          // a value whose id is lo, modulo hi
	formArray          // of lo to hi elements
	formAnyValues      // an array of lo to hi values
	formSparse         // an array that may hold nulls
	formHeader         // the start of an array of lo, whose elements have wants of their own
	formValues         // an array of the values with ids [lo, hi), in order
	formDelivery       // an array of hi elements that ends in a value: the one with id lo, unless that is negative
)

var (
	status     = want{form: formStatus}
	anyText    = want{form: formText}
	anyValue   = valueModulo(0, 1)
	anyArray   = want{formArray, 0, math.MaxInt}
	anyMap     = want{formSparse, 0, math.MaxInt}
	someValues = want{formAnyValues, 1, math.MaxInt}
	zeroOne    = between(0, 1)
	positive   = between(1, math.MaxInt)
)

func between(lo, hi int) want       { return want{formInt, lo, hi} }
func integer(n int) want            { return between(n, n) }
func numeral(n int) want            { return want{form: formNumeral, lo: n} }
func valueModulo(id, base int) want { return want{formValue, id, base} }
func valueOf(id int) want           { return valueModulo(id, math.MaxInt) }
func arrayOf(n int) want            { return want{formArray, n, n} }
func anyValues(n int) want          { return want{formAnyValues, n, n} }
func header(n int) want             { return want{formHeader, n, n} }
func valuesOf(from, to int) want    { return want{formValues, from, to} }
func delivery(n, id int) want       { return want{formDelivery, id, n} }

func (w want) String() string {
	switch w.form {
	case formStatus, formWord:
		return "a status"
	case formInt:
		return fmt.Sprintf("an integer from %d to %d", w.lo, w.hi)
	case formText:
		return "a string"
	case formNumeral:
		return fmt.Sprintf(`"%d"`, w.lo)
	case formValue:
		if w.hi == math.MaxInt {
			return fmt.Sprintf("the value with id %d", w.lo)
		}
		return fmt.Sprintf("an intact value whose id is %d modulo %d", w.lo, w.hi)
	case formAnyValues:
		return fmt.Sprintf("an array of %d to %d values", w.lo, w.hi)
	case formDelivery:
		return fmt.Sprintf("an array of %d that ends in a value", w.hi)
	case formArray, formSparse, formHeader:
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
		return mismatchError{t.String(), w}
	}
	switch w.form {
	case formArray:
		return r.skip(t.n)
	case formSparse:
		for n := t.n; n > 0 && err == nil; n-- {
			_, err = resptest.Read(r.in)
		}
	case formDelivery:
		last := anyValue
		if w.lo >= 0 {
			last = valueOf(w.lo)
		}
		if err = r.skip(t.n - 1); err == nil {
			err = r.check(last)
		}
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
		return t.kind == resptest.Status
	case formWord:
		return t.kind == resptest.Status || t.kind == resptest.Bulk
	case formInt:
		return t.kind == resptest.Int && w.lo <= t.n && t.n <= w.hi
	case formArray, formSparse, formAnyValues, formHeader:
		return t.kind == resptest.Array && w.lo <= t.n && t.n <= w.hi
	case formDelivery:
		return t.kind == resptest.Array && t.n == w.hi
	case formValues:
		return t.kind == resptest.Array && t.n == w.hi-w.lo
	}
	if t.kind != resptest.Bulk {
		return false
	}
	switch w.form {
	case formNumeral:
		n, err := strconv.Atoi(string(t.text))
		return err == nil && n == w.lo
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
		if t.kind == resptest.Array {
			n += t.n
		}
	}
	return nil
}
