package replica

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/compat/resp"
)

// readAll returns the raw transactions, and checks each against the parser that recovery uses.
func readAll(t *testing.T, source io.Reader) (raws []string, err error) {
	s := NewStream(source)
	for err == nil {
		var tx *Transaction
		if tx, err = s.Next(); tx == nil && err == nil {
			_, err = s.Fill()
		} else if tx != nil {
			rest := tx.Commands
			if err := resp.EachCommand(tx.Raw, func(args [][]byte) error {
				if !slices.EqualFunc(args, rest[0].Args, bytes.Equal) || !bytes.HasPrefix(tx.Raw[rest[0].Start:], remote.AppendCommand(nil, args...)) {
					t.Fatalf("read %.50q as %.50q", args, rest[0].Args)
				}
				rest = rest[1:]
				return nil
			}); err != nil || len(rest) > 0 {
				t.Fatalf("%.100q leaves %d commands: %v", tx.Raw, len(rest), err)
			}
			raws = append(raws, string(tx.Raw))
		}
	}
	return raws, err
}

func command(args ...string) string { return string(remote.AppendCommand(nil, args...)) }

func TestStreamKeepsTransactionsWhole(t *testing.T) {
	set := command("SET", "k", "")
	want := slices.Concat(slices.Repeat([]string{set}, 9000), []string{
		command("multi") + strings.Repeat(set, 9000) + command("Exec"),
		command("SET", "k", strings.Repeat("v", 700_000)),
		command("EXEC"),
		command("MULTI") + command("EXEC"),
	})
	wire := strings.Join(want, "") + command("MULTI") + set
	for _, source := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire))} {
		if got, err := readAll(t, source); err != io.EOF || !slices.Equal(got, want) {
			t.Errorf("read %d transactions of %d: %v", len(got), len(want), err)
		}
	}
	for _, bad := range []string{"PING\r\n", "\n", "*0\r\n", "*-1\r\n", "*01\r\n", "*1\r\n:1\r\n", "*1\r\n$1\r\nab\r\n", "*1\r\n$9999999999999\r\n"} {
		_, err := readAll(t, strings.NewReader(bad))
		if _, malformed := errors.AsType[MalformedError](err); !malformed {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(command("MULTI") + command("SET", "k", "v") + command("EXEC") + command("PING"))
	f.Add("*1\r\n$999999999999\r\nab")
	f.Fuzz(func(t *testing.T, wire string) {
		whole, _ := readAll(t, strings.NewReader(wire))
		bytewise, _ := readAll(t, iotest.OneByteReader(strings.NewReader(wire)))
		if !slices.Equal(whole, bytewise) || !strings.HasPrefix(wire, strings.Join(whole, "")) {
			t.Errorf("read %q at once, and %q by bytes", whole, bytewise)
		}
	})
}

var mark = strings.Repeat("0123456789", 4)

// readPayload returns a payload, and what follows it.
func readPayload(source io.Reader) (payload, rest []byte, err error) {
	c := &Conn{in: bufio.NewReaderSize(io.MultiReader(source, iotest.ErrReader(errClosed)), 64), spooling: true}
	p, err := c.Payload()
	if err != nil {
		return nil, nil, err
	}
	if payload, err = io.ReadAll(p); err == nil {
		rest, _ = io.ReadAll(c.in)
	}
	return payload, rest, err
}

func TestPayloadEndsExactly(t *testing.T) {
	data := strings.Repeat(mark[:39]+"x", 5)
	for _, wire := range []string{"\n\n$200\r\n" + data, "\n$EOF:" + mark + "\r\n" + data + mark} {
		for _, source := range []io.Reader{strings.NewReader(wire + "next"), iotest.OneByteReader(strings.NewReader(wire + "next"))} {
			if payload, rest, err := readPayload(source); string(payload) != data || string(rest) != "next" {
				t.Errorf("%.9q gave %q, then %q: %v", wire, payload, rest, err)
			}
		}
		if _, _, err := readPayload(strings.NewReader(wire[:len(wire)-1])); err != errClosed {
			t.Errorf("cut short, %.9q gave %v", wire, err)
		}
	}
}

func FuzzFullSync(f *testing.F) {
	f.Add("FULLRESYNC "+mark+" 7", "$EOF:"+mark+"\r\nREDIS"+mark+"*1")
	f.Add("CONTINUE", "$5\r\nREDIS*1")
	f.Fuzz(func(t *testing.T, answer, wire string) {
		if start, _, err := parseAnswer(answer, Position{mark, 1}); err == nil && (!isID(start.ID) || start.Offset < 0) {
			t.Errorf("the stream starts at %v", start)
		}
		if payload, rest, _ := readPayload(strings.NewReader(wire)); !strings.Contains(wire, string(payload)) || !strings.HasSuffix(wire, string(rest)) {
			t.Errorf("read %q, then %q", payload, rest)
		}
	})
}

func TestSpoolKeepsOrder(t *testing.T) {
	data := make([]byte, spoolMemoryBytes+spoolFileBytes+3*readBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, room := range []int64{0, math.MaxInt64} {
		s, written := newSpool(t.TempDir(), func() int64 { return room }), make(chan struct{})
		go func() {
			defer close(written)
			for piece := range slices.Chunk(data, readBytes) {
				if err := s.write(piece); err != nil {
					t.Error(err)
				}
			}
			s.end(io.EOF)
		}()
		if room > 0 {
			<-written // It needs no reader.
		}
		if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, data) || len(s.files) > 0 {
			t.Errorf("with room for %d bytes, read %d and kept %d files: %v", room, len(got), len(s.files), err)
		}
	}
}
