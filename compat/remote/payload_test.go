package remote

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzReceivePayload(f *testing.F) {
	mark := strings.Repeat("ab", markBytes/2)
	f.Add("")
	f.Add("REDIS" + mark[:39] + "-" + strings.Repeat("x", 200))
	f.Fuzz(func(t *testing.T, body string) {
		if payload, _, err := (&Conn{Reader: bufio.NewReader(strings.NewReader(body))}).ReceivePayload(); err == nil {
			_, _ = io.Copy(io.Discard, payload) // As a whole answer it may fail, but must end.
		}
		if strings.Index(body+mark, mark) < len(body) {
			return
		}
		for _, wire := range []string{"\n\n$EOF:" + mark + "\r\n" + body + mark, string(AppendCommand(nil, body)[len("*1\r\n"):])} {
			c := &Conn{Reader: bufio.NewReaderSize(iotest.HalfReader(strings.NewReader(wire+"rest")), 64)}
			payload, _, err := c.ReceivePayload()
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(payload)
			rest, _ := io.ReadAll(c.Reader)
			if err != nil || string(got) != body || strings.TrimSpace(string(rest)) != "rest" {
				t.Fatalf("%q: got %q, then %q, error %v", wire, got, rest, err)
			}
		}
	})
}
