package commands

import (
	"testing"
	"time"
)

func TestLapsedFieldsLingerOnlyWhileExpiryIsPaused(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--enable-debug-command", "yes"), nil)
	c.expect("DEBUG SET-ACTIVE-EXPIRE 0", "OK")
	c.expect("HSET h kept v", "1")
	c.expect("HSETEX h PX 1 FIELDS 5 a 7 b 7 c 7 d 7 e 7", "1")
	time.Sleep(5 * time.Millisecond)
	for _, step := range [][2]string{
		{"HLEN h", "6"}, {"HGETALL h", "kept v"}, {"HEXISTS h a", "0"}, {"HLEN h", "5"}, {"HINCRBY h b 1", "1"}, {"HDEL h c", "1"},
		{"HPERSIST h FIELDS 2 d d", "-2 -2"}, {"HLEN h", "3"}, {"DEBUG SET-ACTIVE-EXPIRE 1", "OK"}, {"HLEN h", "2"},
		{"INFO stats", ".*expired_subkeys:4\r.*"},
	} {
		c.expect(step[0], step[1])
	}
	if err := c.server.store.Check(); err != nil {
		t.Error(err)
	}
}
