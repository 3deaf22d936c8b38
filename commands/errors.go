package commands

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cairndb/cairn/kv"
)

// Error is a client's mistake. Its text is the whole error reply, code first.
type Error string

func (e Error) Error() string { return string(e) }

const (
	errSyntax     = Error("ERR syntax error")
	errNotInteger = Error("ERR value is not an integer or out of range")
	errDBRange    = Error("ERR DB index is out of range")
	errNoAuth     = Error("NOAUTH Authentication required.")
)

// maxExcerptBytes bounds how much of a client's input an error repeats.
const maxExcerptBytes = 128

func errArity(name string) error {
	return Error("ERR wrong number of arguments for '" + name + "' command")
}

func errUnknownCommand(args Args) error {
	message := fmt.Sprintf("ERR unknown command '%s'", excerpt(args[0], maxExcerptBytes))
	if len(args) == 1 {
		return Error(message)
	}
	var shown []byte
	for _, arg := range args[1:] {
		if len(shown) >= maxExcerptBytes {
			break
		}
		shown = fmt.Appendf(shown, "'%s' ", excerpt(arg, maxExcerptBytes-len(shown)))
	}
	return Error(message + ", with args beginning with: " + string(shown))
}

// excerpt is what Redis shows of an argument in an error: at most limit bytes,
// and nothing from a NUL on.
func excerpt(arg []byte, limit int) []byte {
	text, _, _ := bytes.Cut(arg[:min(len(arg), limit)], []byte{0})
	return text
}

// isClientError reports whether err's text is an error reply as it stands.
// Any other error is a failure of the server or of the connection.
func isClientError(err error) bool {
	_, ok := errors.AsType[Error](err)
	return ok || isClusterError(err) || errors.Is(err, kv.ErrWrongType) || errors.Is(err, kv.ErrDiskFull) || errors.Is(err, kv.ErrReadOnly)
}

// errorText returns the error reply for err.
func errorText(err error) string {
	if isClientError(err) {
		return err.Error()
	}
	return "ERR " + err.Error()
}

// wholeExcerpt is excerpt for the errors in which Redis repeats an argument of any length.
func wholeExcerpt(arg []byte) []byte { return excerpt(arg, len(arg)) }
