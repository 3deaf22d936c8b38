package commands

import "github.com/cairndb/cairn/compat/num"

// Args is a command as it was sent, its name first. The bytes are valid only
// while the command runs, and must not be changed.
type Args [][]byte

// Int parses argument i as a 64-bit integer.
func (a Args) Int(i int) (int64, error) {
	n, ok := num.ParseInt(a[i])
	if !ok {
		return 0, errNotInteger
	}
	return n, nil
}

// Is reports whether there is an argument i that spells word in any case. The
// word must be given in lower case. Like Redis, it stops reading at a NUL.
func (a Args) Is(i int, word string) bool {
	if i >= len(a) {
		return false
	}
	arg := a[i]
	if len(arg) > len(word) && arg[len(word)] == 0 {
		arg = arg[:len(word)]
	}
	return isWord(arg, word)
}

func isWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}
