// Package aof reads and writes Redis's append-only files: the commands of one
// file, and the manifest that lists several.
//
// A file holds commands in RESP, perhaps after an RDB, which is the caller's to
// read. Lines that start with # come between commands, and mean nothing.
package aof

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
)

const defaultPieceBytes = 1 << 20

// Error is a failure at a place in a file.
type Error struct {
	Offset int64
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("offset %d: %v", e.Offset, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Cut describes the end of a file that a crash left unfinished.
type Cut struct {
	Offset, Bytes int64
	InMulti       bool // it is a transaction, and not one command
}

func (c *Cut) String() string {
	what := "a command that is cut off"
	if c.InMulti {
		what = "a MULTI with no EXEC"
	}
	return fmt.Sprintf("offset %d: the last %d bytes are %s", c.Offset, c.Bytes, what)
}

// Player hands on the commands that Redis would run from a file, in bounded memory.
//
// A transaction waits in a temporary file until its EXEC, and its commands are
// then handed on without MULTI and EXEC. So does a long command, which is handed
// on as several short ones if it only adds elements or sets a string.
type Player struct {
	// Run is given each command, with its offset or that of its transaction. It must not keep args.
	Run func(args [][]byte, offset int64) error
	// TempDir is where the temporary file goes.
	TempDir string

	pieceBytes int // about the most that is held in memory; tests lower it
	held       spool
	again      reader // of held
}

// Play plays the rest of a file, of which offset bytes have been read. If the
// file ends too soon, it leaves out what is unfinished and describes that.
// Every error is an *Error.
func (p *Player) Play(in *bufio.Reader, offset int64) (*Cut, error) {
	p.pieceBytes = cmp.Or(p.pieceBytes, defaultPieceBytes)
	p.held = spool{dir: p.TempDir, limit: p.pieceBytes}
	defer p.held.close()
	p.again = reader{in: bufio.NewReader(nil), limit: p.pieceBytes, overflow: io.Discard}
	r := &reader{in: in, offset: offset, limit: p.pieceBytes, overflow: &p.held}
	for inMulti := false; ; {
		args, start, err := r.next()
		if !inMulti {
			offset = start
		}
		switch {
		case err == io.EOF && !inMulti:
			return nil, nil
		case err == io.EOF || err == errCut:
			return &Cut{offset, r.offset - offset, inMulti}, nil
		case err != nil:
			return nil, at(start, err)
		case isOnly(args, "multi"):
			inMulti = true
		case isOnly(args, "exec"), args == nil && !inMulti:
			inMulti, err = false, p.release(offset)
		case args == nil: // It is held already.
		case inMulti:
			_, err = p.held.Write(r.raw)
		default:
			err = p.Run(args, offset)
		}
		if err != nil {
			return nil, at(offset, err)
		}
	}
}

func isOnly(args [][]byte, name string) bool {
	return len(args) == 1 && bytes.EqualFold(args[0], []byte(name))
}

func at(offset int64, err error) error {
	if _, placed := err.(*Error); placed {
		return err
	}
	return &Error{offset, err}
}

// release runs the commands that are held.
func (p *Player) release(offset int64) error {
	held, err := p.held.contents()
	if err != nil {
		return err
	}
	r := &p.again
	r.in.Reset(held)
	r.offset = 0
	run := func(args [][]byte) error { return p.Run(args, offset) }
	for err == nil {
		var args [][]byte
		var start int64
		switch args, start, err = r.next(); {
		case err == io.EOF:
			return p.held.clear()
		case err != nil:
		case args == nil:
			err = split(io.NewSectionReader(held, start, r.offset-start), p.pieceBytes, run)
		default:
			err = run(args)
		}
	}
	return err
}
