package commands

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/settings"
)

// pushLink collects what is sent, and lets a test act while the client is slow.
type pushLink struct {
	fakeLink
	sent     []byte
	onSend   func()
	isClosed bool
}

func (l *pushLink) Send(replies []byte) error {
	l.sent = append(l.sent, replies...)
	l.onSend()
	return nil
}

func (l *pushLink) Close() { l.isClosed = true }

func TestAPushWaitsForTheEndOfAReply(t *testing.T) {
	link := &pushLink{}
	s := newCoreServer(t).NewSession(link)
	link.onSend = func() { s.push([]byte("+during\r\n")) }
	long := strings.Repeat("x", 2*streamBytes)
	s.push([]byte("+before\r\n"))
	s.Do(Args{[]byte("ECHO"), []byte(long)})
	s.Do(Args{[]byte("PING")})
	got := strings.Replace(string(link.sent)+string(s.Take()), long, "long", 1)
	if want := "+before\r\n$131072\r\nlong\r\n+during\r\n+during\r\n+PONG\r\n"; got != want {
		t.Errorf("got %.200q, want %q", got, want)
	}
}

func TestMessagesCountAgainstTheLimitUntilTheyAreSent(t *testing.T) {
	link := &pushLink{onSend: func() {}}
	s := newCoreServer(t, "--client-output-buffer-limit", "pubsub", "1000", "0", "0").NewSession(link)
	message := bytes.Repeat([]byte("x"), 600)
	for range 3 {
		s.push(message)
		if err := s.Flush(); err != nil || link.isClosed {
			t.Fatalf("a client that keeps up was dropped: %v", err)
		}
	}
	s.push(message)
	link.onSend = func() { s.push(message) }
	if err := s.Flush(); err != nil || !link.isClosed {
		t.Errorf("a slow client was kept: %v", err)
	}
}

func TestTheSoftLimitMustBePassedWithoutABreak(t *testing.T) {
	limit := &settings.OutputLimit{SoftBytes: 100, SoftSeconds: 60}
	o := &outbox{overSoft: time.Now().Add(-2 * time.Minute)}
	if !limit.Exceeded(100, &o.overSoft) {
		t.Error("two minutes over the limit were allowed")
	}
	if limit.Exceeded(99, &o.overSoft) || limit.Exceeded(100, &o.overSoft) || limit.Exceeded(5000, &o.overSoft) {
		t.Error("the time did not start again")
	}
}
