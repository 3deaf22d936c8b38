//go:build compat

package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestFullSyncOutlastsRedissBufferLimit(t *testing.T) {
	redis := resptest.StartRedis(t, "--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 8mb 0 0")
	primary := redis.Connect(t)
	says(t, primary, "DEBUG POPULATE 100", "OK")
	says(t, primary, "CONFIG SET rdb-key-save-delay 20000", "OK")
	replica := startCairn(t, t.TempDir()).Connect(t)
	says(t, replica, "SET old 1", "OK")
	says(t, replica, "REPLICAOF 127.0.0.1 "+portOf(redis), "OK")
	eventually(t, "the full sync to start", func() bool { return infoField(t, replica, "master_sync_in_progress") == 1 })
	says(t, replica, "GET old", "1")
	for i := range 24 {
		do(t, primary, "SET", "big"+strconv.Itoa(i%3), strings.Repeat(strconv.Itoa(i%10), 1<<20))
		eventually(t, "the replica to take the write", func() bool { return infoField(t, primary, "mem_clients_slaves") < 4<<20 })
	}
	caughtUp(t, replica, primary)
	resptest.SameContents(t, replica, primary)
	if full := infoField(t, primary, "sync_full"); full != 1 {
		t.Errorf("it took %d full syncs", full)
	}
}

func TestValkeyFollowsLongResults(t *testing.T) {
	server := startCairn(t, t.TempDir())
	valkey, err := resptest.Start("valkey-server", "--dir", t.TempDir(), "--save", "", "--replicaof", "127.0.0.1", portOf(server))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(valkey.Kill)
	primary, replica := server.Connect(t), valkey.Connect(t)
	caughtUp(t, replica, primary)
	do(t, primary, "EVAL", "for i = 1, 11000 do redis.call('zadd', 'z', i, string.rep('m', 200) .. i) redis.call('xadd', 'x', '*', 'f', i) end", "0")
	says(t, primary, "ZUNIONSTORE counts 2 z z AGGREGATE COUNT", "11000")
	says(t, primary, "XGROUP CREATE x g 0", "OK")
	do(t, primary, "XREADGROUP", "GROUP", "g", "c", "STREAMS", "x", ">")
	caughtUp(t, replica, primary)
	resptest.SameContents(t, replica, primary)
}
