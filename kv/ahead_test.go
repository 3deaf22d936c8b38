package kv

import (
	"fmt"
	"testing"
)

func TestRowsReadAheadAreUsedOnlyWhileTheyAreTrue(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true, Slotted: true})
	other := h.store.NewTx(nil)
	write := func(value string) {
		putString(t, other, "text", value)
		h.must(runOn(other, Write, func(tx *Tx) {
			for i := range 50 {
				Hash{keyNamed(tx, "hash")}.Put(fmt.Append(nil, i), []byte(value), NoDeadline)
			}
		}, "hash"))
	}
	readAhead := func() {
		h.chill()
		h.run(Read, func(tx *Tx) { keyNamed(tx, "hash") }, "hash")
		h.tx.DropAhead()
		h.tx.Expect([]byte("text"), nil)
		h.tx.Expect([]byte("text"), []byte("the same row"))
		h.tx.Expect([]byte("hash"), []byte("7"))
		h.tx.ReadAhead()
	}
	expect := func(want string, usedRows int) {
		t.Helper()
		h.run(Read, func(tx *Tx) {
			var text []byte
			for chunk := range (String{keyNamed(tx, "text")}).Chunks(0, len(want)) {
				text = append(text, chunk...)
			}
			field, _ := Hash{keyNamed(tx, "hash")}.Get([]byte("7"))
			if string(text) != want || string(field) != want || tx.ahead.next != usedRows {
				t.Errorf("got %q and %q from %d fetched rows, want %q from %d", text, field, tx.ahead.next, want, usedRows)
			}
		}, "text", "hash")
	}

	write("one")
	readAhead()
	expect("one", 2)

	readAhead()
	write("two")
	expect("two", 0)

	readAhead()
	write("six")
	h.chill()
	expect("six", 0)
}

func TestACommandsColdKeysAreAllRight(t *testing.T) {
	h := newHarness(t, Options{})
	var names []string
	for i := range 3 * maxAhead {
		if names = append(names, fmt.Sprint("key", i)); i%3 > 0 {
			putString(t, h.tx, names[i], fmt.Sprintf("%0600d", i))
		}
	}
	h.chill()
	h.run(Read, func(tx *Tx) {
		for i, name := range names {
			want := ""
			if i%3 > 0 {
				want = fmt.Sprintf("%0600d", i)
			}
			if got := (String{keyNamed(tx, name)}).Bytes(); string(got) != want {
				t.Fatalf("%s is %q", name, got)
			}
		}
	}, names...)
}

func TestACrowdLeavesPebbleToTheFetchers(t *testing.T) {
	h := newFilledHarness(t)
	h.chill()
	h.store.stopWorkers()
	defer h.store.startWorkers()
	h.store.dropCatalog()
	for !crowded() {
		go func() { <-t.Context().Done() }()
	}
	h.run(Read, func(tx *Tx) {
		if got := (String{keyNamed(tx, "a")}).Bytes(); string(got) != oldData["a"] {
			t.Errorf("got %q", got)
		}
	}, "a")
	if h.store.fetchers.queue == nil {
		t.Error("the session read on its own stack")
	}
}
