package lua

import "strings"

const (
	maxCaptures     = 32
	maxPatternDepth = 10000 // choices that are open at once

	noMatch = -1

	// The lengths of captures that hold no text.
	openCapture     = -1
	positionCapture = -2
)

// matcher matches Lua patterns by backtracking. That can take very long, so it polls for interrupts.
type matcher struct {
	l             *Thread
	state         *State
	text, pattern string
	count         int
	captures      [maxCaptures]struct{ start, length int32 }
}

func newMatcher(l *Thread, text, pattern string) matcher {
	return matcher{l: l, state: stateOf(l), text: text, pattern: cString(pattern)}
}

// matchAt returns the end of a match that starts at i, or noMatch.
func (m *matcher) matchAt(i int) int {
	m.count = 0
	return m.match(i, 0, 0)
}

// match matches the pattern from p on against the text from i on.
func (m *matcher) match(i, p, depth int) int {
	if depth++; depth > maxPatternDepth {
		Errorf(m.l, "pattern too complex")
	}
	for p < len(m.pattern) && i != noMatch {
		m.state.poll()
		switch c, next := m.pattern[p], byteAt(m.pattern, p+1); {
		case c == '(' && next == ')':
			return m.open(i, p+2, depth, positionCapture)
		case c == '(':
			return m.open(i, p+1, depth, openCapture)
		case c == ')':
			return m.close(i, p+1, depth)
		case c == '$' && next == 0:
			if i < len(m.text) {
				return noMatch
			}
			return i
		case c == '%' && next == 'b':
			i, p = m.balanced(i, p+2), p+4
		case c == '%' && next == 'f':
			i, p = m.frontier(i, p+2)
		case c == '%' && isDigit(next):
			i, p = m.repeated(i, int(next)-'1'), p+2
		default:
			end := m.itemEnd(p)
			switch repeat := byteAt(m.pattern, end); {
			case repeat == '*':
				return m.longest(i, p, end, depth)
			case repeat == '-':
				return m.shortest(i, p, end, depth)
			case repeat == '?':
				if m.accepts(i, p, end) {
					if result := m.match(i+1, end+1, depth); result != noMatch {
						return result
					}
				}
				p = end + 1
			case !m.accepts(i, p, end):
				return noMatch
			case repeat == '+':
				return m.longest(i+1, p, end, depth)
			default:
				i, p = i+1, end
			}
		}
	}
	return i
}

func (m *matcher) longest(i, p, end, depth int) int {
	last := i
	for m.accepts(last, p, end) {
		m.state.poll()
		last++
	}
	for ; last >= i; last-- {
		if result := m.match(last, end+1, depth); result != noMatch {
			return result
		}
	}
	return noMatch
}

func (m *matcher) shortest(i, p, end, depth int) int {
	for ; ; i++ {
		if result := m.match(i, end+1, depth); result != noMatch || !m.accepts(i, p, end) {
			return result
		}
	}
}

func (m *matcher) open(i, p, depth int, length int32) int {
	if m.count == maxCaptures {
		Errorf(m.l, "too many captures")
	}
	m.captures[m.count].start, m.captures[m.count].length = int32(i), length
	m.count++
	result := m.match(i, p, depth)
	if result == noMatch {
		m.count--
	}
	return result
}

func (m *matcher) close(i, p, depth int) int {
	for n := m.count - 1; n >= 0; n-- {
		if c := &m.captures[n]; c.length == openCapture {
			c.length = int32(i) - c.start
			result := m.match(i, p, depth)
			if result == noMatch {
				c.length = openCapture
			}
			return result
		}
	}
	return Errorf(m.l, "invalid pattern capture")
}

// balanced matches %bxy, where x is at p.
func (m *matcher) balanced(i, p int) int {
	if p+1 >= len(m.pattern) {
		Errorf(m.l, "unbalanced pattern")
	}
	if i >= len(m.text) || m.text[i] != m.pattern[p] {
		return noMatch
	}
	for open := 1; i+1 < len(m.text); {
		i++
		switch m.text[i] {
		case m.pattern[p+1]:
			if open--; open == 0 {
				return i + 1
			}
		case m.pattern[p]:
			open++
		}
	}
	return noMatch
}

// frontier matches %f[set], where the set is at p, and returns the positions after it.
func (m *matcher) frontier(i, p int) (int, int) {
	if byteAt(m.pattern, p) != '[' {
		Errorf(m.l, "missing '[' after '%%f' in pattern")
	}
	end := m.itemEnd(p)
	set, previous := m.pattern[p+1:end-1], byte(0)
	if i > 0 {
		previous = m.text[i-1]
	}
	if inSet(previous, set) || !inSet(byteAt(m.text, i), set) {
		return noMatch, end
	}
	return i, end
}

// repeated matches the text of capture n again.
func (m *matcher) repeated(i, n int) int {
	if n < 0 || n >= m.count || m.captures[n].length == openCapture {
		Errorf(m.l, "invalid capture index")
	}
	c := m.captures[n]
	if c.length == positionCapture || !strings.HasPrefix(m.text[i:], m.text[c.start:c.start+c.length]) {
		return noMatch
	}
	return i + int(c.length)
}

// itemEnd returns the end of the single-character item at p.
func (m *matcher) itemEnd(p int) int {
	switch m.pattern[p] {
	case '%':
		if p+1 == len(m.pattern) {
			Errorf(m.l, "malformed pattern (ends with '%%')")
		}
		return p + 2
	case '[':
		if p++; byteAt(m.pattern, p) == '^' {
			p++
		}
		for p < len(m.pattern) { // The first character is a member even if it is "]".
			if m.pattern[p] == '%' {
				p++
			}
			if p++; byteAt(m.pattern, p) == ']' {
				return p + 1
			}
		}
		Errorf(m.l, "malformed pattern (missing ']')")
	}
	return p + 1
}

// accepts reports whether the item pattern[p:end] matches the byte at i.
func (m *matcher) accepts(i, p, end int) bool {
	if i >= len(m.text) {
		return false
	}
	switch c := m.text[i]; m.pattern[p] {
	case '.':
		return true
	case '%':
		return inClass(c, m.pattern[p+1])
	case '[':
		return inSet(c, m.pattern[p+1:end-1])
	default:
		return c == m.pattern[p]
	}
}

func inSet(c byte, set string) bool {
	set, negated := strings.CutPrefix(set, "^")
	for i := 0; i < len(set); i++ {
		var found bool
		switch {
		case set[i] == '%' && i+1 == len(set): // As in "[a-%%]", it escapes the closing bracket.
			found = c == ']'
		case set[i] == '%':
			i++
			found = inClass(c, set[i])
		case i+2 < len(set) && set[i+1] == '-':
			found = set[i] <= c && c <= set[i+2]
			i += 2
		default:
			found = c == set[i]
		}
		if found {
			return !negated
		}
	}
	return negated
}

func inClass(c, class byte) bool {
	var found bool
	switch class | 0x20 {
	case 'a':
		found = isLetter(c)
	case 'c':
		found = c < ' ' || c == 0x7f
	case 'd':
		found = isDigit(c)
	case 'l':
		found = c-'a' < 26
	case 'p':
		found = ' ' < c && c < 0x7f && !isLetter(c) && !isDigit(c)
	case 's':
		found = c == ' ' || c-'\t' < 5
	case 'u':
		found = c-'A' < 26
	case 'w':
		found = isLetter(c) || isDigit(c)
	case 'x':
		found = isHexDigit(c)
	case 'z':
		found = c == 0
	default:
		return c == class
	}
	return found == (class >= 'a')
}

// capture returns capture n of the match text[start:end], which is its own first capture if the
// pattern has none.
func (m *matcher) capture(n, start, end int) Value {
	if n >= m.count {
		if n > 0 {
			Errorf(m.l, "invalid capture index")
		}
		return String(m.text[start:end])
	}
	c := m.captures[n]
	switch c.length {
	case openCapture:
		Errorf(m.l, "unfinished capture")
	case positionCapture:
		return integer(int(c.start) + 1)
	}
	return String(m.text[c.start : c.start+c.length])
}

func (m *matcher) pushCaptures(count, start, end int) int {
	for n := range count {
		m.l.Push(m.capture(n, start, end))
	}
	return count
}
