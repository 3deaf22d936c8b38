//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"testing"
)

const testValueBytes = 24

func readerOf(reply string) *replyReader {
	return &replyReader{bufio.NewReader(bytes.NewBufferString(reply)), valueChecker{size: testValueBytes}}
}

func bulkOf(id int) string {
	return fmt.Sprintf("$%d\r\n%s\r\n", testValueBytes, appendValue(nil, id, testValueBytes))
}

func TestOnlyTheWantedReplyPasses(t *testing.T) {
	for _, test := range []struct {
		want  want
		right string
		wrong []string
	}{
		{status, "+OK\r\n", []string{":1\r\n"}},
		{between(1, 2), ":2\r\n", []string{":0\r\n", ":3\r\n", "$1\r\n1\r\n"}},
		{anyText, "$0\r\n\r\n", []string{"+OK\r\n"}},
		{numeral(12), "$2\r\n12\r\n", []string{"$2\r\n13\r\n", "$4\r\n12.5\r\n", ":12\r\n"}},
		{valueOf(7), bulkOf(7), []string{bulkOf(8), bulkOf(7)[:20], "$10\r\n0000000007\r\n"}},
		{valueModulo(7, 10), bulkOf(37), []string{bulkOf(38)}},
		{arrayOf(2), "*2\r\n*1\r\n:1\r\n:-2\r\n", []string{"*1\r\n:1\r\n", "*2\r\n:1\r\n*1\r\n-ERR no\r\n", "*2\r\n:1\r\n$-1\r\n"}},
		{anyValues(1), "*1\r\n" + bulkOf(3), []string{bulkOf(3), "*1\r\n$1\r\na\r\n"}},
		{someValues, "~2\r\n" + bulkOf(3) + bulkOf(9), []string{"*0\r\n", "*2\r\n" + bulkOf(3) + "_\r\n"}},
		{anyText, ",1.5\r\n", []string{"_\r\n"}},
		{anyMap, "%1\r\n+a\r\n_\r\n", []string{"+OK\r\n"}},
		{header(2), "*2\r\n", []string{"*3\r\n"}},
		{valuesOf(3, 5), "*2\r\n" + bulkOf(3) + bulkOf(4), []string{"*2\r\n" + bulkOf(4) + bulkOf(3), "*1\r\n" + bulkOf(3)}},
	} {
		r := readerOf(test.right)
		if err := r.check(test.want); err != nil || r.in.Buffered() > 0 {
			t.Errorf("%v, given %q: error %v, %d bytes left", test.want, test.right, err, r.in.Buffered())
		}
		for _, wrong := range append(test.wrong, "-ERR no\r\n", "$-1\r\n", "*-1\r\n", "") {
			if readerOf(wrong).check(test.want) == nil {
				t.Errorf("%q passed as %v", wrong, test.want)
			}
		}
	}
}

func TestOnlyTheWantedElementsPass(t *testing.T) {
	wanted := []element{{1, 5}, {3, 6}}
	one, two, three := bulkOf(1), bulkOf(2), bulkOf(3)
	digit := func(n int) string { return fmt.Sprintf("$1\r\n%d\r\n", n) }
	for _, test := range []struct {
		kind  kind
		right string
		wrong []string
	}{
		{setKind, three + one, []string{one + one, one + two, one + bulkOf(4)}},
		{listKind, one + three, []string{three + one}},
		{hashKind, digit(3) + three + digit(1) + one, []string{digit(1) + three + digit(3) + one}},
		{zsetKind, one + digit(5) + three + digit(6), []string{one + digit(5) + three + digit(7)}},
	} {
		l := test.kind.layout
		if err := readerOf(test.right).checkElements(l, wanted, l.length(wanted)); err != nil {
			t.Errorf("%s: %v", test.kind.read, err)
		}
		if readerOf(test.right).checkElements(l, wanted, l.length(wanted)+1) == nil {
			t.Errorf("%s: a longer reply passed", test.kind.read)
		}
		for _, wrong := range test.wrong {
			if readerOf(wrong).checkElements(l, wanted, l.length(wanted)) == nil {
				t.Errorf("%s: %q passed", test.kind.read, wrong)
			}
		}
	}
}

func TestCommandsAllocateNothing(t *testing.T) {
	for _, w := range workloads {
		_, _, next := w.plan(minElements)
		c := &conn{replyReader: *readerOf("")}
		for range teams[w.name].followers {
			c.followers = append(c.followers, &conn{})
		}
		all := append([]*conn{c}, c.followers...)
		allocations := testing.AllocsPerRun(100, func() {
			for _, c := range all {
				c.out, c.pending = c.out[:0], c.pending[:0]
			}
			for i := range 16 {
				next(c, i)
			}
		})
		if allocations > 0 {
			t.Errorf("%s allocates %v times in a pipeline", w.name, allocations)
		}
	}

	replies := []byte("+OK\r\n:1\r\n*1\r\n$1\r\na\r\n" + bulkOf(1))
	source, r := bytes.NewReader(nil), readerOf("")
	allocations := testing.AllocsPerRun(100, func() {
		source.Reset(replies)
		r.in.Reset(source)
		for _, w := range []want{status, zeroOne, arrayOf(1), valueOf(1)} {
			if err := r.check(w); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations > 0 {
		t.Errorf("checking replies allocates %v times", allocations)
	}
}
