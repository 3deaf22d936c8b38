package server

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// stuckTick is how long one connection may hold up the others of its loop, to within as much again.
const stuckTick = time.Millisecond

// loops are the event loops of a server, one for every two cores.
type loops struct {
	all  []*loop
	next atomic.Uint32
}

func newLoops(settle func()) (*loops, error) {
	ls := &loops{}
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	for range max(cores/2, 1) {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return nil, errors.Join(err, ls.close())
		}
		ls.all = append(ls.all, &loop{epoll: epoll, settle: settle, maySpin: cores > 1, members: map[int32]*conn{}})
	}
	return ls, nil
}

// close must follow the end of every connection.
func (ls *loops) close() (err error) {
	for _, l := range ls.all {
		l.running.Wait()
		err = errors.Join(err, unix.Close(l.epoll))
	}
	return err
}

func (ls *loops) pick() *loop { return ls.all[int(ls.next.Add(1))%len(ls.all)] }

// loop serves many connections from one goroutine, its leader. A round runs the commands of all that
// have input, writes the journal once, and then sends their replies.
//
// Any command may turn out to wait. Then a watchdog leaves the leader to finish with that connection,
// and starts another.
type loop struct {
	epoll   int
	settle  func()
	maySpin bool // there is another core
	running sync.WaitGroup

	mu           sync.Mutex
	members      map[int32]*conn // by descriptor
	led, watched bool

	// visit is odd while the leader is with a connection. Whoever makes it even again leads on.
	visit   atomic.Uint64
	waiting atomic.Bool // the leader has nothing to do
	// These belong to the leader.
	ready, answered []*conn
	briefWaits      int // less the long ones
}

func (l *loop) add(c *conn, fd int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
		return err
	}
	if l.members[int32(fd)] = c; !l.led {
		l.led = true
		l.running.Go(l.lead)
	}
	return nil
}

// remove may be repeated for as long as the descriptor is open.
func (l *loop) remove(fd int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.members, int32(fd))
	_ = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_DEL, fd, nil) // It fails only if that is done.
}

func (l *loop) lead() {
	events := make([]unix.EpollEvent, 256)
	for {
		for len(l.ready) > 0 {
			c := pop(&l.ready)
			l.answered = append(l.answered, c)
			if !l.attend(c, (*conn).runInput) {
				return
			}
		}
		if len(l.answered) > 0 {
			slices.Reverse(l.answered) // The first to ask is the first to hear.
			l.settle()
		}
		for len(l.answered) > 0 {
			if !l.attend(pop(&l.answered), (*conn).sendReplies) {
				return
			}
		}
		if !l.await(events) {
			return
		}
	}
}

func pop(list *[]*conn) *conn {
	last := len(*list) - 1
	c := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return c
}

// poll waits for input. Waking a core takes about as long as a round trip over loopback, so while input
// keeps coming that soon, it looks for a moment before it sleeps. Only a signal makes its calls fail.
func (l *loop) poll(events []unix.EpollEvent) int {
	const moment, rest, lookForMembersMs = 40 * time.Microsecond, 64, 50
	n, _ := pollNow(l.epoll, events)
	if n > 0 {
		return n
	}
	began := time.Now()
	if l.briefWaits >= rest && l.maySpin {
		for time.Since(began) < moment {
			if n, _ = pollNow(l.epoll, events); n > 0 {
				return n
			}
		}
		l.briefWaits = 0
	}
	l.waiting.Store(true)
	n, _ = unix.EpollWait(l.epoll, events, lookForMembersMs)
	if l.briefWaits++; time.Since(began) > moment {
		l.briefWaits = max(l.briefWaits-2, 0)
	}
	return n
}

// await fills ready, or returns false if the loop has no members left.
func (l *loop) await(events []unix.EpollEvent) bool {
	n := l.poll(events)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range slices.Backward(events[:max(n, 0)]) {
		if c := l.members[event.Fd]; c != nil {
			l.ready = append(l.ready, c)
		}
	}
	l.waiting.Store(len(l.ready) == 0)
	if len(l.ready) > 0 && !l.watched {
		l.watched = true
		l.running.Go(l.watch)
	}
	l.led = len(l.members) > 0 || len(l.ready) > 0
	return l.led
}

// attend takes one step with a connection, and reports whether the caller is still the leader.
func (l *loop) attend(c *conn, step func(*conn) (stays bool)) (leads bool) {
	if !c.turn.TryLock() {
		c.evict() // A former leader is still with it, or its own goroutine has taken it back.
		return true
	}
	defer c.turn.Unlock()
	if c.loop != l {
		return true
	}
	visit := l.visit.Add(1)
	c.visit = visit
	stays := step(c)
	if leads = l.visit.CompareAndSwap(visit, visit+1); !stays || !leads {
		c.evict()
	}
	return leads
}

// watch replaces a leader that is stuck, for as long as the loop is busy.
func (l *loop) watch() {
	for last := uint64(0); ; {
		time.Sleep(stuckTick)
		visit := l.visit.Load()
		switch {
		case visit != last:
			last = visit
		case visit%2 == 1:
			l.relieve(visit)
		case l.idle():
			return
		}
	}
}

// relieve starts another leader, if the present one is still on that visit.
func (l *loop) relieve(visit uint64) {
	if visit%2 == 1 && l.visit.CompareAndSwap(visit, visit+1) {
		l.running.Go(l.lead)
	}
}

// idle ends the watch if the leader is waiting for input.
func (l *loop) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched = !l.waiting.Load()
	return !l.watched
}
