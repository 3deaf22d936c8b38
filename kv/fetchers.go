package kv

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// maxFetchers bounds the goroutines that read through Pebble for others, and the threads that wait for the device.
const maxFetchers = 96

// fetchers read the rows that the catalog cannot. They outlive a read, since growing a stack to Pebble's
// depth costs as much as one.
type fetchers struct {
	once sync.Once
	// With short queues, a session would wait its turn for each row. Those who hold locks go first.
	queue, urgent chan *fetch
	waiting       chan struct{} // a place for each goroutine that may sleep in a read
	deviceReads   atomic.Int64  // since watchSlots last looked
}

// awaitDevice runs reads that have been started. Other goroutines go first, and start theirs, so that
// these seldom have to sleep.
func (p *fetchers) awaitDevice(reads int, read func()) {
	p.deviceReads.Add(int64(reads))
	runtime.Gosched()
	p.waiting <- struct{}{}
	defer func() { <-p.waiting }()
	read()
}

func (p *fetchers) start(f *fetch, urgent bool) {
	p.once.Do(func() {
		p.queue, p.urgent = make(chan *fetch, 16*maxAhead), make(chan *fetch, 4*maxAhead)
		for range maxFetchers {
			go func() {
				for f := p.next(); f != nil; f = p.next() {
					f.read()
					f.ahead.running.Done()
				}
			}()
		}
	})
	if urgent {
		p.urgent <- f
	} else {
		p.queue <- f
	}
}

// next returns nil after stop.
func (p *fetchers) next() (f *fetch) {
	select {
	case f = <-p.urgent:
		return f
	default:
	}
	select {
	case f = <-p.urgent:
	case f = <-p.queue:
	}
	return f
}

func (p *fetchers) stop() {
	if p.once.Do(func() {}); p.queue != nil {
		close(p.queue)
	}
}
