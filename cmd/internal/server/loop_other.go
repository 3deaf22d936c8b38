//go:build !linux

package server

// Only Linux has event loops. Elsewhere each connection stays with its own goroutine.
type (
	loops struct{}
	loop  struct{}
)

func newLoops(func()) (*loops, error) { return &loops{}, nil }

func (*loops) close() error { return nil }

func (*loops) pick() *loop { return nil }

func (*loop) add(*conn, int) error { return nil }

func (*loop) remove(int) {}

func (*loop) relieve(uint64) {}
