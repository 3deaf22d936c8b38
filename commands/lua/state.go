// Package lua runs scripts as Redis's Lua 5.1 does. It knows nothing of Redis commands.
//
// The interpreter is gopher-lua, unmodified and mended from outside:
//
//   - A pass over the syntax tree (tree.go) steers around the compiler's faults and sends the
//     operators that the VM gets wrong to Go functions (operators.go).
//   - The standard library is this package's own.
//   - Every protected call runs on a thread of its own, which is dropped if the call fails. The VM
//     detaches all of a thread's closures from their variables on an error, so no thread that has
//     seen one may go on.
//   - A read-only table is an empty proxy in front of the real one.
package lua

import (
	"context"
	"sync/atomic"
	"time"

	glua "github.com/yuin/gopher-lua"
)

type (
	// Value is any Lua value.
	Value = glua.LValue
	// Table is a Lua table. Read its items with Index and its length with Len.
	Table = glua.LTable
	// String is a Lua string.
	String = glua.LString
	// Number is a Lua number. Its String method is not Lua's format: use FormatNumber.
	Number = glua.LNumber
	// Bool is a Lua boolean.
	Bool = glua.LBool
	// Function is a Lua or Go function.
	Function = glua.LFunction
	// Thread holds the arguments and results of a GoFunc.
	Thread = glua.LState
	// GoFunc is a function for scripts to call. It pushes its results and returns their count.
	GoFunc = glua.LGFunction
)

// The constant values.
var (
	Nil   Value = glua.LNil
	True  Value = glua.LTrue
	False Value = glua.LFalse
)

const (
	maxString  = 512 << 20 // bytes in a string that a script builds
	maxResults = 8000      // values that a library function may return, with its arguments
	maxNesting = 200       // protected calls and coroutines inside one another
	maxSlots   = 1 << 20   // values on one thread's stack

	// Calls through metamethods use the Go stack, whose overflow is fatal, so only the outermost
	// protected calls get Lua's full depth.
	maxFrames       = 20000
	maxNestedFrames = 1000
	fullDepthLevels = 4

	// The VM stores integer keys below denseLimit in an array that it fills up to the key.
	denseLimit = 1 << 17

	maxKeptBuffer = 1 << 20
)

func init() { glua.MaxArrayIndex = denseLimit }

// State is a sandbox that runs any number of scripts, one at a time.
type State struct {
	root     *Thread           // owns what threads share; runs nothing
	globals  *Table            // the real table behind root.Env
	readOnly map[*Table]*Table // the real table behind each proxy
	views    map[*Table]*Table // the proxy in front of each real table
	threads  []*Thread         // by nesting level; nil until needed
	depth    int               // protected calls in progress
	signal   signal
	buffer   []byte

	stringMeta *Table // what getmetatable shows for a string
	arrayMeta  *Table // what cjson marks arrays with
	running    *coroutine
	coroutines map[*coroutine]struct{} // started and not finished
	random     rand48
}

// New returns a sandbox with the standard library, cjson, cmsgpack, struct and bit.
func New() *State {
	s := &State{
		root:       glua.NewState(glua.Options{SkipOpenLibs: true, CallStackSize: 1, RegistrySize: 128}),
		globals:    NewTable(0, 64),
		readOnly:   map[*Table]*Table{},
		views:      map[*Table]*Table{},
		threads:    make([]*Thread, maxNesting),
		coroutines: map[*coroutine]struct{}{},
	}
	s.signal.state = s
	s.globals.Metatable = metatable("__index", goFunction(missingGlobal))
	s.protect(s.globals.Metatable.(*Table))
	s.root.Env = s.protect(s.globals)
	s.openLibraries()
	return s
}

// SetGlobal sets a global variable, which scripts cannot do.
func (s *State) SetGlobal(name string, v Value) { s.globals.RawSetString(name, v) }

// Global returns a global variable, or Nil.
func (s *State) Global(name string) Value { return s.globals.RawGetString(name) }

// Restrict makes globals the only ones that scripts see, until it is called with nil.
func (s *State) Restrict(globals map[string]Value) {
	visible := s.globals
	if globals != nil {
		visible = tableOf(nil, globals)
		visible.Metatable = s.globals.Metatable
	}
	delete(s.views, s.readOnly[s.root.Env])
	s.readOnly[s.root.Env], s.views[visible] = visible, s.root.Env
	s.root.Env.Metatable.(*Table).RawSetString("__index", visible)
}

// Call runs fn and returns its first result. A failure is an *Error.
func (s *State) Call(fn *Function, args ...Value) (Value, error) {
	defer s.stopCoroutines()
	th := s.thread()
	th.Push(fn)
	for _, arg := range args {
		th.Push(arg)
	}
	if err := s.protected(th, 1); err != nil {
		return Nil, err
	}
	result := th.Get(1)
	th.SetTop(0)
	return result, nil
}

// Interrupt ends the running Call, and every later one until ClearInterrupt, with an Error that
// scripts cannot catch. Any goroutine may call it.
func (s *State) Interrupt() { s.signal.raised.Store(true) }

// ClearInterrupt lets scripts run again.
func (s *State) ClearInterrupt() { s.signal.raised.Store(false) }

// poll is for Go loops whose length a script controls.
func (s *State) poll() {
	if s.signal.raised.Load() {
		panic(&Error{Value: String("script interrupted"), Interrupted: true})
	}
}

// thread returns the idle thread for the next protected call.
func (s *State) thread() *Thread {
	if s.depth >= maxNesting {
		panic(&Error{Value: String("C stack overflow")})
	}
	if s.threads[s.depth] == nil {
		frames := maxFrames
		if s.depth >= fullDepthLevels {
			frames = maxNestedFrames
		}
		s.threads[s.depth] = s.newThread(frames)
	}
	return s.threads[s.depth]
}

func (s *State) newThread(frames int) *Thread {
	s.root.Options = glua.Options{
		CallStackSize: frames, MinimizeStackMemory: true,
		RegistrySize: 128, RegistryGrowStep: frames / 2, RegistryMaxSize: maxSlots,
	}
	th, _ := s.root.NewThread() // The root has no context, so there is nothing to cancel.
	th.SetContext(&s.signal)
	th.Panic = raiseFromVM
	return th
}

// protected calls the function at the bottom of th, which came from s.thread, with the values
// above it, and leaves the results in their place.
func (s *State) protected(th *Thread, results int) (err *Error) {
	level := s.depth
	s.depth++
	defer func() {
		s.depth = level
		if recovered := recover(); recovered != nil {
			s.threads[level] = nil
			err = caught(th, recovered)
		}
	}()
	th.Call(th.GetTop()-1, results)
	return nil
}

// takeBuffer lends out the scratch buffer. A nested taker gets an empty one.
func (s *State) takeBuffer() []byte {
	b := s.buffer
	s.buffer = nil
	return b[:0]
}

// pushBuffer pushes b as the one result of a GoFunc, and keeps b for reuse.
func pushBuffer(l *Thread, b []byte) int {
	checkSize(l, len(b))
	l.Push(String(b))
	if cap(b) <= maxKeptBuffer {
		stateOf(l).buffer = b
	}
	return 1
}

// signal is the context that the VM consults before every instruction. It also leads from a
// thread to its State.
type signal struct {
	raised atomic.Bool
	state  *State
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (g *signal) Done() <-chan struct{} {
	if g.raised.Load() {
		return closedChannel
	}
	return nil
}

func (*signal) Err() error                  { return context.Canceled }
func (*signal) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*signal) Value(any) any               { return nil }

func stateOf(l *Thread) *State {
	if g, ok := l.Context().(*signal); ok {
		return g.state
	}
	return l.Context().(coroutineContext).state
}
