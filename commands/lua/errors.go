package lua

import (
	"fmt"
	"runtime"
	"strings"

	glua "github.com/yuin/gopher-lua"
)

// Error is an error that a script raised and did not catch.
type Error struct {
	Value       Value  // as it was raised
	Source      string // the chunk name of the code that was running, if any
	Line        int
	Interrupted bool // State.Interrupt ended the script

	fatal bool // the interpreter itself failed, so scripts may not catch it
}

func (e *Error) Error() string {
	if text, ok := ToString(e.Value); ok {
		return text
	}
	return "error object is a " + e.Value.Type().String() + " value"
}

// Raise raises v as an error. It does not return; its result lets a GoFunc end with it.
func Raise(_ *Thread, v Value) int { panic(&Error{Value: v}) }

// Errorf raises a message that starts with the position of the script's call to this GoFunc.
func Errorf(l *Thread, format string, args ...any) int {
	return Raise(l, String(frameAt(l, 1).prefix()+fmt.Sprintf(format, args...)))
}

// Where returns the chunk name and line of the innermost Lua code that is running.
func Where(l *Thread) (source string, line int) {
	f := innermost(l)
	for s, level := stateOf(l), stateOf(l).depth-1; f.proto == nil && level >= 0; level-- {
		if s.threads[level] != nil {
			f = innermost(s.threads[level])
		}
	}
	if f.proto == nil {
		return "", 0
	}
	return f.chunk().name, f.line()
}

func argError(l *Thread, n int, problem string) int {
	callee := frameAt(l, 1).site().callee()
	if callee.kind == "method" {
		if n--; n == 0 {
			return Errorf(l, "calling '%s' on bad self (%s)", callee.name, problem)
		}
	}
	return Errorf(l, "bad argument #%d to '%s' (%s)", n, callee.name, problem)
}

func typeError(l *Thread, n int, want string) int {
	got := "no value"
	if n <= l.GetTop() {
		got = l.Get(n).Type().String()
	}
	return argError(l, n, want+" expected, got "+got)
}

// caught turns what a call on th panicked with into an Error. Panics that do not come from the
// script or the interpreter go on.
func caught(th *Thread, recovered any) *Error {
	var err *Error
	switch cause := recovered.(type) {
	case *Error:
		err = cause
	case runtime.Error:
		err = &Error{Value: String("internal error in the Lua interpreter: " + cause.Error()), fatal: true}
	default:
		if recovered != "lua callstack overflow" {
			panic(recovered)
		}
		err = &Error{Value: String(innermost(th).prefix() + "stack overflow")}
	}
	if err.Source == "" {
		err.Source, err.Line = Where(th)
	}
	return err
}

// rethrowIfFatal passes on the errors that scripts may not catch.
func (e *Error) rethrowIfFatal() {
	if e.Interrupted || e.fatal {
		panic(e)
	}
}

// frame is a call in progress. The zero frame stands for a Go function, or for none.
type frame struct {
	proto    *glua.FunctionProto
	position int // see chunk
}

func functionAt(l *Thread, level int) (*Function, *glua.Debug) {
	debug, ok := l.GetStack(level)
	if !ok {
		return nil, nil
	}
	v, _ := l.GetInfo("flS", debug, Nil) // It fails only on an unknown letter.
	fn, _ := v.(*Function)
	return fn, debug
}

func frameAt(l *Thread, level int) frame {
	if fn, debug := functionAt(l, level); fn != nil && !fn.IsG {
		return frame{fn.Proto, debug.CurrentLine}
	}
	return frame{}
}

func innermost(l *Thread) frame {
	for level := 0; ; level++ {
		if fn, debug := functionAt(l, level); fn == nil {
			return frame{}
		} else if !fn.IsG {
			return frame{fn.Proto, debug.CurrentLine}
		}
	}
}

func (f frame) chunk() *chunk {
	return f.proto.Constants[len(f.proto.Constants)-1].(*glua.LUserData).Value.(*chunk)
}

func (f frame) line() int { return lineOf(f.position) }

func (f frame) site() site {
	if f.position>>lineBits <= 0 {
		return nil
	}
	return f.chunk().sites[f.position>>lineBits-1]
}

func (f frame) prefix() string {
	if f.proto == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", shortName(f.chunk().name), f.line())
}

// operandError words the failure of an operation on the frame's nth operand, whose type is given.
func (f frame) operandError(action string, n int, typeName string) Value {
	if site := f.site(); n < len(site) && site[n].kind != "" {
		return String(fmt.Sprintf("%sattempt to %s %s '%s' (a %s value)", f.prefix(), action, site[n].kind, site[n].name, typeName))
	}
	return String(fmt.Sprintf("%sattempt to %s a %s value", f.prefix(), action, typeName))
}

// calleeType returns the type of the value that the running frame has failed to call.
func (f frame) calleeType(l *Thread) string {
	for pc, instruction := range f.proto.Code {
		switch opcode(instruction) {
		case glua.OP_CALL, glua.OP_TAILCALL, glua.OP_TFORLOOP:
			if f.proto.DbgSourcePositions[pc] == f.position {
				if v := l.Get(operandA(instruction) + 1); v != nil {
					return v.Type().String()
				}
			}
		}
	}
	return "nil"
}

// raiseFromVM raises the error that the VM has left on top of the stack, in Lua's words.
func raiseFromVM(l *Thread) {
	stateOf(l).poll()
	text, ok := l.Get(-1).(String)
	if !ok {
		Raise(l, l.Get(-1))
	}
	_, message, _ := strings.Cut(string(text), " ") // The VM's own position has no space in it.
	f := frameAt(l, 0)
	words := strings.Fields(message)
	switch {
	case strings.HasPrefix(message, "attempt to index a non-table object("):
		typeName := message[strings.IndexByte(message, '(')+1 : strings.IndexByte(message, ')')]
		n := 0
		if f.site().callee().kind == "method" {
			n = 1
		}
		Raise(l, f.operandError("index", n, typeName))
	case message == "attempt to call a non-function object" && f.proto != nil:
		Raise(l, f.operandError("call", 0, f.calleeType(l)))
	case message == "attempt to call a non-function object":
		message = "attempt to call a nil value"
	case strings.HasPrefix(message, "cannot perform ") && len(words) == 8:
		if words[5] == "number" {
			Raise(l, f.operandError(arithmetic, 1, words[7]))
		}
		Raise(l, f.operandError(arithmetic, 0, words[5]))
	case strings.HasPrefix(message, "attempt to compare ") && len(words) == 6 && words[3] == words[5]:
		message = "attempt to compare two " + words[3] + " values"
	case message == "registry overflow":
		message = "stack overflow"
	case strings.HasPrefix(message, "too many recursions in "):
		message = "loop in " + words[4]
	}
	Raise(l, String(f.prefix()+message))
}
