// Package glob matches the patterns of KEYS, SCAN and CONFIG GET exactly as
// Redis does: * and ?, classes such as [^a-c], and backslash escapes.
//
// No pattern is malformed, and matching takes at most time proportional to the
// product of the two lengths.
package glob

// maxStars is how many separate stars Redis follows before it reports no match.
const maxStars = 1000

// Match reports whether s matches pattern.
func Match(pattern, s []byte) bool { return match(pattern, s, false) }

// MatchFold is Match without regard to ASCII case.
func MatchFold(pattern, s []byte) bool { return match(pattern, s, true) }

// Prefix returns the literal bytes that everything matching pattern starts with.
func Prefix(pattern []byte) []byte {
	var prefix []byte
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '*', '?', '[':
			return prefix
		case '\\':
			i = min(i+1, len(pattern)-1)
		}
		prefix = append(prefix, pattern[i])
	}
	return prefix
}

// match backtracks only to the latest star, which is enough because every
// other element consumes exactly one byte.
func match(pattern, s []byte, fold bool) bool {
	if len(s) == 0 {
		// A Redis quirk: "*" matches the empty string, but "**" does not.
		return len(pattern) == 0 || string(pattern) == "*"
	}
	p, stars := 0, 0
	retryP, retryS := -1, 0
	for i := 0; i < len(s); {
		if p < len(pattern) && pattern[p] == '*' {
			if p = skipStars(pattern, p); p == len(pattern) {
				return true
			}
			if stars++; stars > maxStars {
				return false
			}
			retryP, retryS = p, i
		}
		if p < len(pattern) {
			if width, ok := matchByte(pattern[p:], s[i], fold); ok {
				p, i = p+width, i+1
				continue
			}
		}
		if retryP < 0 {
			return false
		}
		retryS++
		p, i = retryP, retryS
	}
	return skipStars(pattern, p) == len(pattern)
}

func skipStars(pattern []byte, p int) int {
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p
}

// matchByte tests c against the element that starts pattern, and returns that element's width.
func matchByte(pattern []byte, c byte, fold bool) (width int, ok bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, c, fold)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, lower(pattern[1], fold) == lower(c, fold)
	}
	return 1, lower(pattern[0], fold) == lower(c, fold)
}

// matchClass keeps Redis's quirks: a class that is not closed runs to the end
// of the pattern, an escaped byte never folds, and ranges compare signed bytes
// and may be written backwards.
func matchClass(pattern []byte, c byte, fold bool) (width int, ok bool) {
	rest := pattern[1:]
	negated := len(rest) > 0 && rest[0] == '^'
	if negated {
		rest = rest[1:]
	}
	for len(rest) > 0 {
		switch {
		case rest[0] == '\\' && len(rest) >= 2:
			ok = ok || rest[1] == c
			rest = rest[2:]
		case rest[0] == ']':
			return len(pattern) - len(rest) + 1, ok != negated
		case len(rest) >= 3 && rest[1] == '-':
			from, to := min(int8(rest[0]), int8(rest[2])), max(int8(rest[0]), int8(rest[2]))
			at := int8(lower(c, fold))
			ok = ok || int8(lower(byte(from), fold)) <= at && at <= int8(lower(byte(to), fold))
			rest = rest[3:]
		default:
			ok = ok || lower(rest[0], fold) == lower(c, fold)
			rest = rest[1:]
		}
	}
	return len(pattern), ok != negated
}

func lower(c byte, fold bool) byte {
	if fold && 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
