package lua

import (
	"crypto/rand"
	"slices"
	"strconv"

	glua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// operatorMarker starts the string constants that stand for operators until link replaces them.
// Scripts cannot guess it, and reach operators through no variable or environment.
var operatorMarker = rand.Text()

const (
	maxTreeDepth = 1000
	maxLocals    = 200
	maxOperands  = 50 // of one call to concat, since each takes a register

	maxConstantSteps = 1 << 29 // enough for about 32,000 distinct constants in one function
)

// mender rewrites a syntax tree into one that gopher-lua compiles to what Lua 5.1 would do.
type mender struct {
	chunk    *chunk
	locals   []string // in scope, innermost last
	own      int      // where the current function's locals start
	depth    int
	closures int // function expressions seen so far
	breaks   int // break statements seen so far

	constants     map[constant]int // the current function's, each with its place among them
	constantSteps int
}

// constant identifies a string, a number, or an operation that the compiler may fold into a number.
type constant struct {
	text   string
	number bool
	folded ast.Expr
}

// use counts the steps that the compiler will take to find c, which it seeks in a list.
func (m *mender) use(c constant, node ast.PositionHolder) {
	if m.constants[c] == 0 {
		m.constants[c] = len(m.constants) + 1
	}
	if m.constantSteps += m.constants[c]; m.constantSteps > maxConstantSteps {
		panic(syntaxError{lineOf(node.Line()), "chunk has too many constants"})
	}
}

func mayFold(e ast.Expr) bool {
	switch e.(type) {
	case *ast.NumberExpr, *ast.ArithmeticOpExpr, *ast.UnaryMinusOpExpr:
		return true
	}
	return false
}

func at[N ast.PositionHolder](position int, node N) N {
	node.SetLine(position)
	node.SetLastLine(position)
	return node
}

func (m *mender) descend(node ast.PositionHolder) {
	if m.depth++; m.depth > maxTreeDepth {
		panic(syntaxError{lineOf(node.Line()), "chunk has too many syntax levels"})
	}
}

// name says which variable e reads, if any.
func (m *mender) name(e ast.Expr) variable {
	switch e := e.(type) {
	case *ast.IdentExpr:
		if slices.Contains(m.locals[m.own:], e.Value) {
			return variable{"local", e.Value}
		} else if slices.Contains(m.locals, e.Value) {
			return variable{"upvalue", e.Value}
		}
		return variable{"global", e.Value}
	case *ast.AttrGetExpr:
		if key, ok := e.Key.(*ast.StringExpr); ok {
			return variable{"field", key.Value}
		}
		return variable{"field", "?"}
	}
	return variable{}
}

// mark records the operands of node, and returns its new position.
func (m *mender) mark(node ast.PositionHolder, operands ...variable) int {
	m.chunk.sites = append(m.chunk.sites, operands)
	node.SetLine(len(m.chunk.sites)<<lineBits | lineOf(node.Line()))
	return node.Line()
}

// operator returns a call to one of the operators, in place of node.
func (m *mender) operator(name string, node ast.PositionHolder, operands ...ast.Expr) ast.Expr {
	names := make([]variable, len(operands))
	for i, operand := range operands {
		names[i] = m.name(operand)
		operands[i] = single(m.expr(operand))
	}
	return callOperator(name, m.mark(node, names...), operands)
}

func callOperator(name string, position int, args []ast.Expr) ast.Expr {
	return at(position, &ast.FuncCallExpr{Func: at(position, &ast.StringExpr{Value: operatorMarker + name}), Args: args})
}

// single limits e to one value.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

func isMultiple(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

// block mends statements in a scope that starts with the given locals.
func (m *mender) block(statements []ast.Stmt, locals ...string) []ast.Stmt {
	outer := len(m.locals)
	m.locals = append(m.locals, locals...)
	m.statements(statements)
	m.locals = m.locals[:outer]
	return statements
}

func (m *mender) statements(statements []ast.Stmt) {
	for i, s := range statements {
		m.descend(s)
		statements[i] = m.statement(s)
		m.depth--
	}
}

// loop mends a loop's body, and the condition after it if there is one.
//
// The compiler misdirects a jump back to another jump, so the body starts by setting a variable.
// And a break closes the variables that closures have captured only if one of them is in the loop's
// outermost block, so a body that has both captures that variable, in code that never runs.
func (m *mender) loop(line int, body []ast.Stmt, until *ast.Expr, locals ...string) []ast.Stmt {
	outer, closures, breaks := len(m.locals), m.closures, m.breaks
	m.locals = append(m.locals, locals...)
	m.statements(body)
	if until != nil {
		*until = m.expr(*until)
	}
	m.locals = m.locals[:outer]
	const name = "(first)"
	start := []ast.Stmt{&ast.LocalAssignStmt{Names: []string{name}, Exprs: []ast.Expr{at(lineOf(line), &ast.FalseExpr{})}}}
	if m.closures > closures && m.breaks > breaks {
		capture := &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: []ast.Stmt{&ast.ReturnStmt{Exprs: []ast.Expr{&ast.IdentExpr{Value: name}}}}}
		start = append(start, &ast.IfStmt{Condition: at(lineOf(line), &ast.FalseExpr{}), Then: []ast.Stmt{&ast.ReturnStmt{Exprs: []ast.Expr{capture}}}})
	}
	return append(start, body...)
}

// startsWithConstant reports whether a condition's code may start with a jump.
func startsWithConstant(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.LogicalOpExpr:
		return startsWithConstant(e.Lhs)
	case *ast.UnaryNotOpExpr:
		return startsWithConstant(e.Expr)
	}
	_, constant := e.(ast.ConstExpr)
	return constant
}

func (m *mender) statement(s ast.Stmt) ast.Stmt {
	switch s := s.(type) {
	case *ast.AssignStmt:
		return m.assignment(s)
	case *ast.LocalAssignStmt:
		m.declaration(s)
	case *ast.FuncCallStmt:
		s.Expr = m.expr(s.Expr)
	case *ast.DoBlockStmt:
		m.block(s.Stmts)
	case *ast.WhileStmt:
		if _, endless := s.Condition.(*ast.TrueExpr); !endless && startsWithConstant(s.Condition) { // See loop.
			test := at(s.Line(), &ast.IfStmt{Condition: s.Condition, Then: s.Stmts, Else: []ast.Stmt{at(s.Line(), &ast.BreakStmt{})}})
			s.Condition, s.Stmts = at(s.Line(), &ast.TrueExpr{}), []ast.Stmt{test}
		}
		s.Condition = m.expr(s.Condition)
		s.Stmts = m.loop(s.Line(), s.Stmts, nil)
	case *ast.RepeatStmt:
		s.Stmts = m.loop(s.Line(), s.Stmts, &s.Condition)
	case *ast.IfStmt:
		s.Condition = m.expr(s.Condition)
		m.block(s.Then)
		m.block(s.Else)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = m.bound("initial value", s.Init), m.bound("limit", s.Limit), m.bound("step", s.Step)
		s.Stmts = m.loop(s.Line(), s.Stmts, nil, s.Name)
	case *ast.GenericForStmt:
		m.exprs(s.Exprs)
		// The compiler leaves what was in the registers for a missing state or control value.
		for len(s.Exprs) < 3 && !isMultiple(s.Exprs[len(s.Exprs)-1]) {
			s.Exprs = append(s.Exprs, at(s.Line(), &ast.NilExpr{}))
		}
		m.mark(s)
		s.Stmts = m.loop(s.Line(), s.Stmts, nil, s.Names...)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s.Line(), &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s.Line(), &ast.StringExpr{Value: s.Name.Method})})
			s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
		}
		return m.assignment(at(s.Line(), &ast.AssignStmt{Lhs: []ast.Expr{at(s.Line(), target)}, Rhs: []ast.Expr{s.Func}}))
	case *ast.ReturnStmt:
		m.exprs(s.Exprs)
	case *ast.BreakStmt:
		m.breaks++
	case *ast.GotoStmt:
		panic(syntaxError{s.Line(), "'=' expected near '" + s.Label + "'"})
	case *ast.LabelStmt:
		panic(syntaxError{s.Line(), "unexpected symbol near ':'"})
	}
	return s
}

// declaration keeps "local f = function" from seeing f, as "local function f" does. The parser
// gives only the latter a last line, and the compiler treats a longer list of values correctly.
func (m *mender) declaration(s *ast.LocalAssignStmt) {
	if len(s.Names) == 1 && len(s.Exprs) == 1 {
		if _, ok := s.Exprs[0].(*ast.FunctionExpr); ok && s.LastLine() != 0 {
			m.locals = append(m.locals, s.Names[0])
		} else if ok {
			s.Exprs = append(s.Exprs, at(s.Line(), &ast.NilExpr{}))
		}
	}
	m.exprs(s.Exprs)
	if m.locals = append(m.locals, s.Names...); len(m.locals)-m.own > 2*maxLocals { // A local function counts twice.
		panic(syntaxError{s.Line(), "too many local variables"})
	}
}

// assignment evaluates every table, key and value into a fresh local before it assigns any, unless
// the statement is one that the compiler gets right. It would build values in the target itself.
func (m *mender) assignment(s *ast.AssignStmt) ast.Stmt {
	m.exprs(s.Lhs)
	m.exprs(s.Rhs)
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 && isPlainAssignment(s.Lhs[0], s.Rhs[0]) {
		return s
	}
	line := s.Line()
	saved := at(line, &ast.LocalAssignStmt{})
	fresh := func() ast.Expr {
		saved.Names = append(saved.Names, "(saved "+strconv.Itoa(len(saved.Names))+")")
		return at(line, &ast.IdentExpr{Value: saved.Names[len(saved.Names)-1]})
	}
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			saved.Exprs = append(saved.Exprs, field.Object, field.Key)
			field.Object, field.Key = fresh(), fresh()
		}
	}
	saved.Exprs = append(saved.Exprs, s.Rhs...)
	steps := []ast.Stmt{saved}
	for _, target := range s.Lhs {
		steps = append(steps, at(line, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{fresh()}}))
	}
	slices.Reverse(steps[1:])
	return at(line, &ast.DoBlockStmt{Stmts: steps})
}

func isPlainAssignment(target, value ast.Expr) bool {
	if field, ok := target.(*ast.AttrGetExpr); ok {
		_, constant := field.Object.(ast.ConstExpr)
		return !constant
	}
	switch value := value.(type) {
	case *ast.LogicalOpExpr, *ast.Comma3Expr, *ast.TableExpr:
		return false
	case *ast.FuncCallExpr:
		return !value.AdjustRet
	}
	return true
}

// bound lets a loop's bound be a string that spells a number.
func (m *mender) bound(role string, e ast.Expr) ast.Expr {
	switch e.(type) {
	case nil:
		return nil
	case *ast.NumberExpr:
		return m.expr(e)
	}
	line := e.Line()
	return callOperator("bound", line, []ast.Expr{m.expr(e), at(line, &ast.StringExpr{Value: role})})
}

func (m *mender) exprs(list []ast.Expr) {
	for i, e := range list {
		list[i] = m.expr(e)
	}
}

func (m *mender) expr(e ast.Expr) ast.Expr {
	m.descend(e)
	defer func() { m.depth-- }()
	switch e := e.(type) {
	case *ast.NumberExpr:
		mendNumber(e)
		m.use(constant{text: e.Value, number: true}, e)
	case *ast.StringExpr:
		m.use(constant{text: e.Value}, e)
	case *ast.IdentExpr:
		if !slices.Contains(m.locals, e.Value) {
			m.use(constant{text: e.Value}, e)
		}
	case *ast.AttrGetExpr:
		m.mark(e, m.name(e.Object))
		e.Object, e.Key = m.expr(e.Object), m.expr(e.Key)
	case *ast.TableExpr:
		return m.constructor(e)
	case *ast.FuncCallExpr:
		if e.Func != nil {
			m.mark(e, m.name(e.Func))
			e.Func = m.expr(e.Func)
		} else {
			m.mark(e, variable{"method", e.Method}, m.name(e.Receiver))
			m.use(constant{text: e.Method}, e)
			e.Receiver = m.expr(e.Receiver)
		}
		m.exprs(e.Args)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = m.expr(e.Lhs), m.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = m.expr(e.Lhs), m.expr(e.Rhs)
	case *ast.StringConcatOpExpr:
		operands := []ast.Expr{e.Lhs}
		rest := e.Rhs
		for next, ok := rest.(*ast.StringConcatOpExpr); ok && len(operands) < maxOperands; next, ok = rest.(*ast.StringConcatOpExpr) {
			operands, rest = append(operands, next.Lhs), next.Rhs
		}
		return m.operator("..", e, append(operands, rest)...)
	case *ast.ArithmeticOpExpr:
		if e.Operator == "%" || e.Operator == "^" {
			return m.operator(e.Operator, e, e.Lhs, e.Rhs)
		}
		m.mark(e, m.name(e.Lhs), m.name(e.Rhs))
		if e.Lhs, e.Rhs = m.expr(e.Lhs), m.expr(e.Rhs); mayFold(e.Lhs) && mayFold(e.Rhs) {
			m.use(constant{folded: e}, e)
		}
	case *ast.UnaryMinusOpExpr:
		if _, ok := e.Expr.(*ast.NumberExpr); !ok {
			return m.operator("-", e, e.Expr)
		}
		e.Expr = m.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = m.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		return m.operator("#", e, e.Expr)
	case *ast.FunctionExpr:
		m.closures++
		own, constants := m.own, m.constants
		m.own, m.constants = len(m.locals), map[constant]int{}
		m.block(e.Stmts, e.ParList.Names...)
		m.own, m.constants = own, constants
	}
	return e
}

// mendNumber respells a literal, which the compiler would read by Go's rules.
func mendNumber(e *ast.NumberExpr) {
	f, ok := ParseNumber(e.Value)
	if !ok {
		panic(syntaxError{e.Line(), "malformed number near '" + e.Value + "'"})
	}
	e.Value = strconv.FormatFloat(f, 'e', -1, 64)
}

// constructor mends a table constructor. The compiler stores items in batches, and loses count when
// a full batch is followed by anything but a plain item, or when there are very many.
func (m *mender) constructor(e *ast.TableExpr) ast.Expr {
	const maxBatches = 500
	items, miscounted := 0, false
	for i, field := range e.Fields {
		open := field.Key == nil && i == len(e.Fields)-1 && isMultiple(field.Value)
		if field.Value = m.expr(field.Value); !open {
			single(field.Value)
		}
		if field.Key != nil {
			field.Key = m.expr(field.Key)
		}
		if field.Key == nil && !open {
			items++
		} else if items > 0 && items%glua.FieldsPerFlush == 0 {
			miscounted = true
		}
	}
	if !miscounted && items < maxBatches*glua.FieldsPerFlush {
		return e
	}
	items = 0
	for i, field := range e.Fields {
		if field.Key != nil {
			continue
		}
		items++
		index := at(e.Line(), &ast.NumberExpr{Value: strconv.Itoa(items)})
		m.expr(index)
		if isMultiple(field.Value) {
			e.Fields = e.Fields[:i]
			return callOperator("fill", e.Line(), []ast.Expr{e, index, field.Value})
		}
		field.Key = index
	}
	return e
}
