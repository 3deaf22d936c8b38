package lua

import (
	"iter"

	glua "github.com/yuin/gopher-lua"
)

const maxCoroutines = 10000 // started and not finished

// coroutine runs a function on a goroutine of its own, in turn with the one that resumes it. The
// VM's own coroutines would swallow interrupts and the host's panics.
type coroutine struct {
	thread *Thread
	status string
	values []Value // on their way in or out
	err    *Error

	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

var coroutineFuncs = map[string]GoFunc{
	"create":  func(l *Thread) int { return push(l, newCoroutine(l).thread) },
	"resume":  coroutineResume,
	"running": coroutineRunning,
	"status":  func(l *Thread) int { return push(l, String(checkCoroutine(l).status)) },
	"wrap":    coroutineWrap,
	"yield":   coroutineYield,
}

func newCoroutine(l *Thread) *coroutine {
	fn, ok := l.Get(1).(*Function)
	if !ok || fn.IsG {
		argError(l, 1, "Lua function expected")
	}
	s := stateOf(l)
	co := &coroutine{thread: s.newThread(maxNestedFrames), status: "suspended"}
	co.thread.SetContext(coroutineContext{&s.signal, co})
	co.thread.Push(fn)
	return co
}

// coroutineContext leads from a thread to its coroutine.
type coroutineContext struct {
	*signal
	coroutine *coroutine
}

func checkCoroutine(l *Thread) *coroutine {
	th, ok := l.Get(1).(*Thread)
	if !ok {
		argError(l, 1, "coroutine expected")
	}
	return th.Context().(coroutineContext).coroutine
}

func (co *coroutine) run(yield func(struct{}) bool) {
	defer func() {
		if recovered := recover(); recovered != nil {
			co.err = caught(co.thread, recovered)
		}
	}()
	co.yield = yield
	co.thread.Call(push(co.thread, co.values...), glua.MultRet)
	co.take(co.thread, 1)
}

// take copies l's values from first on.
func (co *coroutine) take(l *Thread, first int) {
	co.values = co.values[:0]
	for i := first; i <= l.GetTop(); i++ {
		co.values = append(co.values, l.Get(i))
	}
}

// resume runs co with l's values from first on, until it leaves others in co.values or fails.
func (co *coroutine) resume(l *Thread, first int) (failure Value) {
	s := stateOf(l)
	switch {
	case co.status != "suspended":
		return String("cannot resume " + co.status + " coroutine")
	case s.depth >= maxNesting:
		return String("C stack overflow")
	case co.next == nil && len(s.coroutines) >= maxCoroutines:
		return String("too many coroutines")
	case co.next == nil:
		co.next, co.stop = iter.Pull(co.run)
		s.coroutines[co] = struct{}{}
	}
	resumer := s.running
	if resumer != nil {
		resumer.status = "normal"
	}
	s.running, co.status = co, "running"
	s.depth++
	defer func() {
		s.depth--
		if s.running = resumer; resumer != nil {
			resumer.status = "running"
		}
	}()
	co.take(l, first)
	if _, yielded := co.next(); yielded {
		co.status = "suspended"
		return nil
	}
	co.status = "dead"
	delete(s.coroutines, co)
	if co.err == nil {
		return nil
	}
	co.err.rethrowIfFatal()
	return co.err.Value
}

// stopCoroutines ends those that a script left suspended, so that no goroutine outlives it.
func (s *State) stopCoroutines() {
	if len(s.coroutines) == 0 {
		return
	}
	for co := range s.coroutines {
		co.status = "dead"
		co.stop()
	}
	clear(s.coroutines)
}

func coroutineResume(l *Thread) int {
	co := checkCoroutine(l)
	if failure := co.resume(l, 2); failure != nil {
		return push(l, False, failure)
	}
	return push(l, True) + push(l, co.values...)
}

func coroutineWrap(l *Thread) int {
	co := newCoroutine(l)
	return push(l, goFunction(func(l *Thread) int {
		failure := co.resume(l, 1)
		if failure == nil {
			return push(l, co.values...)
		}
		if text, ok := ToString(failure); ok {
			return Errorf(l, "%s", text)
		}
		return Raise(l, failure)
	}))
}

func coroutineYield(l *Thread) int {
	co := stateOf(l).running
	if co == nil || co.thread != l {
		return Raise(l, String("attempt to yield across metamethod/C-call boundary"))
	}
	co.take(l, 1)
	if !co.yield(struct{}{}) {
		panic(&Error{Value: String("coroutine stopped"), fatal: true})
	}
	return push(l, co.values...)
}

func coroutineRunning(l *Thread) int {
	if co := stateOf(l).running; co != nil {
		return push(l, co.thread)
	}
	return push(l, Nil)
}
