package commands

import (
	"strconv"
	"sync"
)

// argsBuilder puts together arguments that no client sent, in reused memory.
type argsBuilder struct {
	args Args
	text []byte // holds the arguments that were made here
}

var argsBuilderPool = sync.Pool{New: func() any { return new(argsBuilder) }}

// newArgsBuilder returns an empty builder. Release it once its arguments are no longer in use.
func newArgsBuilder() *argsBuilder { return argsBuilderPool.Get().(*argsBuilder) }

func (b *argsBuilder) release() {
	const maxKeptArgs, maxKeptBytes = 1 << 10, 16 << 10
	if cap(b.args) <= maxKeptArgs && cap(b.text) <= maxKeptBytes {
		clear(b.args)
		b.args, b.text = b.args[:0], b.text[:0]
		argsBuilderPool.Put(b)
	}
}

// add appends arguments without copying their bytes.
func (b *argsBuilder) add(args ...[]byte) *argsBuilder {
	b.args = append(b.args, args...)
	return b
}

func (b *argsBuilder) word(word string) *argsBuilder { return b.addGrowth(append(b.text, word...)) }

func (b *argsBuilder) number(n int64) *argsBuilder {
	return b.addGrowth(strconv.AppendInt(b.text, n, 10))
}

// join appends one argument made of several parts.
func (b *argsBuilder) join(parts ...[]byte) *argsBuilder {
	text := b.text
	for _, part := range parts {
		text = append(text, part...)
	}
	return b.addGrowth(text)
}

// addGrowth appends, as an argument, what text has beyond b.text.
func (b *argsBuilder) addGrowth(text []byte) *argsBuilder {
	b.args, b.text = append(b.args, text[len(b.text):]), text
	return b
}
