package backup

import (
	"fmt"
	"math"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

var unlimited = resp.Limits{BulkBytes: math.MaxInt64 / 2, RequestBytes: math.MaxInt64 / 2}

// splitter cuts the pieces of a journal into commands.
type splitter struct {
	parser resp.Parser
	at     int64 // where the next command starts
}

// split visits each command that ends in a piece, with the offset of its start.
func (s *splitter) split(p kv.Piece, visit func(args commands.Args, offset int64) error) error {
	for rest := p.Data; len(rest) > 0; {
		n := copy(s.parser.Space(), rest)
		s.parser.Fill(n)
		rest = rest[n:]
		for {
			args, err := s.parser.Next(unlimited)
			if err != nil {
				return fmt.Errorf("the journal has no command at offset %d: %w", s.at, err)
			}
			if args == nil {
				break
			}
			if err := visit(args, s.at); err != nil {
				return err
			}
			s.at += lineBytes(len(args))
			for _, arg := range args {
				s.at += lineBytes(len(arg)) + int64(len(arg)+len("\r\n"))
			}
		}
	}
	if p.Whole {
		s.at = p.Offset + int64(len(p.Data))
	}
	return nil
}

// lineBytes is the length of a line such as "$12\r\n".
func lineBytes(n int) int64 {
	length := int64(len("$0\r\n"))
	for ; n >= 10; n /= 10 {
		length++
	}
	return length
}

// flushFinder notes the flushes in a journal.
type flushFinder struct {
	splitter
	selected int
	inMulti  bool
	start    int64 // of the transaction in hand
	found    []flush
}

func (f *flushFinder) scan(p kv.Piece) error {
	return f.split(p, func(args commands.Args, offset int64) error {
		if !f.inMulti {
			f.start = offset
		}
		switch {
		case args.Is(0, "multi"):
			f.inMulti = true
		case args.Is(0, "exec"):
			f.inMulti = false
		case args.Is(0, "select") && len(args) == 2:
			db, _ := args.Int(1) // It is only shown.
			f.selected = int(db)
		case args.Is(0, "flushall"):
			f.found = append(f.found, flush{Offset: f.start, TimeMs: p.TimeMs, All: true})
		case args.Is(0, "flushdb"):
			f.found = append(f.found, flush{Offset: f.start, TimeMs: p.TimeMs, DB: f.selected})
		}
		return nil
	})
}
