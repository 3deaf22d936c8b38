package resptest

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

// conversationPatience bounds the wait for one reply, or for a repeated command to get its own.
const conversationPatience = 30 * time.Second

// Party is one client of a conversation.
type Party interface {
	Send(words []string) error
	// Receive returns the next reply or message.
	Receive() (Value, error)
}

// Send implements Party.
func (c *Client) Send(words []string) error {
	_, err := c.Conn.Write(AppendCommand(nil, words...))
	return err
}

// Receive implements Party.
func (c *Client) Receive() (Value, error) {
	if err := c.Conn.SetReadDeadline(time.Now().Add(conversationPatience)); err != nil {
		return Value{}, err
	}
	return Read(c.Reader)
}

// Converse plays a text in the format that commands/testdata/conversations/README.md describes.
// placeholders are pairs of a text and what it stands for.
func Converse(t *testing.T, text string, connect func(letter byte) Party, placeholders ...string) {
	t.Helper()
	parties := map[byte]Party{}
	for i, line := range strings.Split(text, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		p := parties[line[0]]
		if p == nil {
			p = connect(line[0])
			id, err := exchange(p, "CLIENT ID", true)
			if err != nil {
				t.Fatal(err)
			}
			parties[line[0]], placeholders = p, append(placeholders, "{"+line[:1]+"}", id)
		}
		rest := strings.NewReplacer(placeholders...).Replace(line[1:])
		command, want, answered := strings.Cut(strings.Replace(rest, " <~ ", " < ", 1), " < ")
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", "(?s:.*)") + "$")
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			got, err := exchange(p, command, answered)
			if err == nil && pattern.MatchString(got) {
				break
			} else if err != nil || !strings.Contains(rest, " <~ ") || time.Since(began) > conversationPatience {
				t.Fatalf("line %d: %s\ngot: %s (%v)", i+1, line, got, err)
			}
		}
	}
}

func exchange(p Party, command string, answered bool) (string, error) {
	words, err := Split(command)
	if err == nil && command != "" {
		err = p.Send(words)
	}
	if err != nil || !answered {
		return "", err
	}
	got, err := p.Receive()
	return OneLine(got), err
}

// OneLine shows arrays in brackets, after > if they are pushes.
func OneLine(v Value) string {
	switch {
	case v.IsNull():
		return "nil"
	case !strings.ContainsRune("*%~>", rune(v.Kind)):
		return v.Text
	}
	var items []string
	for _, item := range v.Items {
		items = append(items, OneLine(item))
	}
	if v.Kind == '>' {
		return ">[" + strings.Join(items, " ") + "]"
	}
	return "[" + strings.Join(items, " ") + "]"
}
