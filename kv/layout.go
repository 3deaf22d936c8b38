package kv

// layout is the sizes at which values change shape, and at which work counts as long.
// Stored data does not depend on it: any layout reads what any other wrote.
type layout struct {
	inlineBytes int // the longest string that lives in its key's row
	chunkBytes  int

	// A collection stays packed while it has at most so many elements, and either fits in packBytes
	// or has only short ones. That covers all that Redis keeps in a listpack or intset by default,
	// where the order of elements shows.
	packWide   int // hashes, and sets of integers
	packNarrow int // the other types
	packBytes  int

	runRows, runBytes   int64 // a run of element rows
	pageRows, pageBytes int64
	nodeLinks           int

	streamBytes int // of reply, or of elements to remove, that a command handles in one piece
	burstEffort int // between two chances for a checkpoint; see Tx.effort
}

const shortElement = 64

var defaultLayout = layout{
	inlineBytes: 16 << 10,
	chunkBytes:  16<<10 - 16, // with its record's header, one size class of the allocator
	packWide:    512, packNarrow: 128, packBytes: 8 << 10,
	runRows: 256, runBytes: 64 << 10,
	pageRows: 128, pageBytes: 8 << 10,
	nodeLinks:   64,
	streamBytes: 256 << 10, burstEffort: 1 << 20,
}

var tinyLayout = layout{
	chunkBytes: 61,
	runRows:    4, runBytes: 4 << 10,
	pageRows: 4, pageBytes: 256,
	nodeLinks:   6,
	streamBytes: 64, burstEffort: 2 << 10,
}
