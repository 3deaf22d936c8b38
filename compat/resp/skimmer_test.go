package resp

import (
	"bytes"
	"strings"
	"testing"
)

// feedUntilDecided gives a parser input until it returns a command or an error, and returns how much that took.
func feedUntilDecided(p *Parser, input []byte, limits Limits) (args [][]byte, used int, err error) {
	for used < len(input) && args == nil && err == nil {
		p.Fill(copy(p.Space(), input[used:used+1]))
		used++
		args, err = p.Next(limits)
	}
	return args, used, err
}

// FuzzSkimmer checks that a command survives being unread at any point, and that the Skimmer ends where the Parser does.
func FuzzSkimmer(f *testing.F) {
	for _, input := range []string{"2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n", "2\r\n$1\r\na\r\n$x\r\n", "2\r\n$1\r\na\r\n:1\r\n", "2\r\n$1\r\na\r\n$999999\r\n", "2\r\n$1\r\na\r\n\r\n"} {
		for _, at := range []uint{3, 7, 8, 12} {
			f.Add(input, at)
		}
	}
	f.Add("2\r\n$40000\r\n"+strings.Repeat("x", 40000)+"\r\n$1\r\ny\r\n", uint(40016))
	limits := Limits{BulkBytes: 50_000, RequestBytes: 1 << 30}
	f.Fuzz(func(t *testing.T, text string, at uint) {
		input := []byte("*" + text)
		want, end, wantErr := feedUntilDecided(new(Parser), input, limits)
		var p Parser
		cut := 1 + int(at%uint(end))
		_, _, _ = feedUntilDecided(&p, input[:cut], limits)
		if want == nil && wantErr == nil || cut == end || p.missing == 0 {
			return
		}
		var again []byte
		p.Unread(func(data []byte) { again = append(again, data...) })
		again = append(again, input[cut:]...)
		got, end, err := feedUntilDecided(&p, again, limits)
		if err != wantErr || len(got) != len(want) || !bytes.Equal(bytes.Join(got, []byte{0}), bytes.Join(want, []byte{0})) {
			t.Fatalf("got %q, error %v; want %q, error %v", got, err, want, wantErr)
		}
		skimmer := Skimmer{Limits: limits}
		if skimmer.Skim(again[:end-1]); skimmer.Done() {
			t.Fatal("it is done too soon")
		}
		if skimmer.Skim(again[end-1:]); !skimmer.Done() || err == nil && skimmer.Bytes() != p.heldBytes {
			t.Fatalf("done is %v, with %d bytes of %d", skimmer.Done(), skimmer.Bytes(), p.heldBytes)
		}
	})
}
