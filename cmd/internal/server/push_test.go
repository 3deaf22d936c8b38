package server

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestASubscriberThatDoesNotReadIsDroppedAlone(t *testing.T) {
	s := serve(t, "--client-output-buffer-limit", "pubsub", "1mb", "0", "0")
	publisher, slow, prompt := s.connect(), s.connect(), s.connect()
	s.play(slow, "SUBSCRIBE news", "subscribe news 1")
	s.play(prompt, "SUBSCRIBE news", "subscribe news 1")
	message := strings.Repeat("x", 64<<10)
	for sent, receivers := 0, "2"; receivers == "2"; sent++ {
		if sent > 2000 {
			t.Fatal("the slow subscriber is still connected")
		}
		receivers = s.do(publisher, "PUBLISH", "news", message)
		s.wantNext(prompt, "message news "+message)
	}
	s.untilClosed(slow)
}

func TestMessagesArriveInOrderBetweenRepliesAndWhileBlocked(t *testing.T) {
	const messages = 300
	s := serve(t)
	publisher, client := s.connect(), s.connect()
	value := strings.Repeat("v", 1<<20)
	s.do(publisher, "SET", "big", value)
	s.play(client, "HELLO 3; SUBSCRIBE news", "subscribe news 1")
	s.post(client, strings.Repeat("GET big;", 10)+"BLPOP k 0")
	for i := range messages - 1 {
		s.do(publisher, "PUBLISH", "news", strconv.Itoa(i))
	}
	for pushed, replies := 0, 0; pushed < messages; {
		reply, err := resptest.Read(client.Reader)
		s.check(err)
		switch {
		case reply.Text == value:
			replies++
		case len(reply.Items) == 3 && reply.Items[2].Text == strconv.Itoa(pushed):
			pushed++
		default:
			t.Fatalf("after %d messages and %d replies came %.100s", pushed, replies, reply)
		}
		if pushed == messages-1 && replies == 10 {
			s.awaitBlocked(publisher, 1)
			s.do(publisher, "PUBLISH", "news", strconv.Itoa(pushed))
		}
	}
	s.do(publisher, "RPUSH", "k", "x")
	s.wantNext(client, "k x")
}

func TestAMissIsReportedWhileItsClientWaits(t *testing.T) {
	s := serve(t, "--notify-keyspace-events", "Em")
	admin, listener := s.connect(), s.connect()
	s.play(listener, "SUBSCRIBE __keyevent@0__:keymiss", "subscribe __keyevent@0__:keymiss 1")
	s.block(admin, "XREAD BLOCK 0 STREAMS k 0")
	s.wantNext(listener, "message __keyevent@0__:keymiss k")
}
