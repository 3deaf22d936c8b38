package lua

import (
	"errors"
	"fmt"
	"strings"

	glua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// chunk describes compiled source. Each of its functions holds it as the last constant.
//
// The VM reports only the "line" of a failed instruction, so the tree pass gives it a position
// instead: the line in the low lineBits, and above them a number in sites, counted from one.
type chunk struct {
	name  string
	sites []site
}

const lineBits = 32

func lineOf(position int) int { return position & (1<<lineBits - 1) }

// site names the operands of one operation, for error messages. A call's first is the function,
// and a method call's second is the object.
type site []variable

// variable is where a value came from. Its kind is empty if it has no name.
type variable struct{ kind, name string }

func (s site) callee() variable {
	if len(s) == 0 || s[0].kind == "" {
		return variable{name: "?"}
	}
	return s[0]
}

// Program is compiled source that belongs to no State.
type Program struct{ proto *glua.FunctionProto }

// Load returns p as a function that can be called any number of times.
func (s *State) Load(p Program) *Function { return s.root.NewFunctionFromProto(p.proto) }

// Compile is Translate, then Load.
func (s *State) Compile(source, name string) (*Function, error) {
	p, err := Translate(source, name)
	if err != nil {
		return nil, err
	}
	return s.Load(p), nil
}

// Translate compiles source. Any goroutine may call it. As in Lua, a name that starts with "@"
// appears in messages without it.
func Translate(source, name string) (p Program, err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case syntaxError:
			err = recovered.in(name)
		default: // The compiler panics on some malformed programs.
			err = syntaxError{1, fmt.Sprint("syntax error: ", recovered)}.in(name)
		}
	}()
	statements, err := parse.Parse(strings.NewReader(source), "")
	if err != nil {
		return p, reword(err, source).in(name)
	}
	c := &chunk{name: name}
	proto, err := glua.Compile((&mender{chunk: c, constants: map[constant]int{}}).block(statements), "chunk")
	if err != nil {
		return p, reword(err, source).in(name)
	}
	proto.IsVarArg &^= glua.VarArgNeedsArg // A chunk has no "arg", but the VM would build one for every call.
	link(proto, &glua.LUserData{Value: c, Metatable: Nil})
	return Program{proto}, nil
}

// link puts the operators in place of their markers, and attaches the chunk.
func link(proto *glua.FunctionProto, c *glua.LUserData) {
	for i, constant := range proto.Constants {
		if text, ok := constant.(String); ok {
			if name, ok := strings.CutPrefix(string(text), operatorMarker); ok {
				proto.Constants[i] = goFunction(operators[name])
			}
		}
	}
	proto.Constants = append(proto.Constants, c)
	// Left without a size, {} takes room for 32 entries when it gets its first.
	for pc, instruction := range proto.Code {
		if opcode(instruction) == glua.OP_NEWTABLE && instruction&operandsBC == 0 {
			proto.Code[pc] |= roomForFew
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		link(inner, c)
	}
}

// An instruction is opcode(6) A(8) C(9) B(9).
const (
	operandsBC = 1<<18 - 1
	roomForFew = 1<<9 | 4
)

func opcode(instruction uint32) int   { return int(instruction >> 26) }
func operandA(instruction uint32) int { return int(instruction>>18) & 0xff }

// shortName is a chunk name as messages show it.
func shortName(name string) string {
	const room = 43
	if strings.HasPrefix(name, "@") || strings.HasPrefix(name, "=") {
		return name[1:min(len(name), 60)]
	}
	end := strings.IndexAny(name, "\r\n")
	if end < 0 {
		end = len(name)
	}
	if end = min(end, room); end < len(name) {
		name = name[:end] + "..."
	}
	return `[string "` + name + `"]`
}

type syntaxError struct {
	line    int
	message string
}

func (e syntaxError) in(name string) error {
	return fmt.Errorf("%s:%d: %s", shortName(name), e.line, e.message)
}

// reword puts an error of the parser or the compiler in Lua's form.
func reword(err error, source string) syntaxError {
	if e, ok := errors.AsType[*glua.CompileError](err); ok {
		return syntaxError{lineOf(e.Line), e.Message}
	}
	e, ok := errors.AsType[*parse.Error](err)
	if !ok {
		return syntaxError{1, err.Error()}
	}
	line, token := e.Pos.Line, e.Token
	if line == parse.EOF {
		line, token = strings.Count(source, "\n")+1, "<eof>"
	}
	message := "unexpected symbol"
	switch e.Message {
	case "unterminated string":
		message = "unfinished string"
	case "unterminated multiline string":
		message = "unfinished long string"
	case "invalid multiline comment":
		message = "unfinished long comment"
	case "illegal hexadecimal number":
		message = "malformed number"
	}
	return syntaxError{line, fmt.Sprintf("%s near '%s'", message, token)}
}
