package commands

// argsStore keeps copies of arguments beyond their command, in memory that it uses again.
type argsStore struct {
	args  Args
	chunk []byte
}

const (
	minArgsChunkBytes = 256
	maxArgsChunkBytes = 16 << 10
)

// keep returns a copy of args, which lasts until reset.
func (a *argsStore) keep(args Args) Args {
	first := len(a.args)
	for _, arg := range args {
		if len(arg) > maxArgsChunkBytes/4 {
			a.args = append(a.args, append(make([]byte, 0, len(arg)), arg...))
			continue
		}
		if len(arg) >= cap(a.chunk)-len(a.chunk) {
			a.chunk = make([]byte, 0, min(max(2*cap(a.chunk), 2*len(arg), minArgsChunkBytes), maxArgsChunkBytes))
		}
		start := len(a.chunk)
		a.chunk = append(a.chunk, arg...)
		a.args = append(a.args, a.chunk[start:len(a.chunk):len(a.chunk)])
	}
	return a.args[first:]
}

func (a *argsStore) reset() { a.args, a.chunk = emptied(a.args), a.chunk[:0] }

// emptied returns a list for use again, which pins nothing. A long one is let go.
func emptied[S ~[]E, E any](list S) S {
	if cap(list) > maxKeptKeys {
		return nil
	}
	clear(list)
	return list[:0]
}
