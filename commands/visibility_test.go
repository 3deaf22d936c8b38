package commands

import (
	"testing"
	"time"

	"github.com/cairndb/cairn/kv"
)

// holdUp runs a command while another transaction has the store to itself, for at least 20 ms.
func holdUp(c coreClient, args Args) {
	locked, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		_ = c.server.store.NewTx(nil).Run(kv.Alone, nil, func() error {
			close(locked)
			time.Sleep(20 * time.Millisecond)
			return nil
		})
	}()
	<-locked
	c.Do(args)
	<-done
}

func TestSlowlogMissesNoCallOfAPipeline(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--latency-monitor-threshold", "10", "--slowlog-max-len", "9999"), nil)
	for range 2001 {
		c.Do(toArgs("GET", "fast"))
	}
	holdUp(c, toArgs("GET", "slow"))
	c.Take()
	c.expect("SLOWLOG GET -1", `.* \d{5,} GET slow .*`)
	c.expect("LATENCY LATEST", `.*fast-command \d+ \d\d+ \d\d+`)
	c.expect("LATENCY HISTORY fast-command", `\d+ \d\d+.*`)
	c.expect("LATENCY GRAPH fast-command", `fast-command - high .*`)
	c.expect("LATENCY DOCTOR", `.*fast-command: \d+ latency spikes .*`)
	c.expect("LATENCY HISTOGRAM GET get nosuch set", `get calls 2002 histogram_usec .* 2002`)
	c.expect("INFO commandstats latencystats", `.*cmdstat_get:calls=2002,[^\n]*slowlog_count=[1-9].*latency_percentiles_usec_get:p50=[\d.]+,p99=[\d.]+,p99.9=[\d.]+\r.*`)
	c.expect("LATENCY RESET fast-command nosuch", "1")
	c.expect("CONFIG SET latency-tracking no latency-monitor-threshold 0", "OK")
	c.expect("CONFIG RESETSTAT", "OK")
	c.expect("LATENCY HISTOGRAM", "")
}

func TestAClientsIdleTimeIsNoCommands(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--slowlog-log-slower-than", "1000000000"), nil)
	idle := func() { c.created = c.created.Add(-time.Hour) }
	for _, wait := range []func(){func() { c.CountInput(1) }, func() { c.Take() }, func() { _ = c.Flush() }} {
		c.Do(toArgs("PING"))
		wait()
		idle()
		c.Do(toArgs("PING"))
	}
	c.Do(toArgs("BLPOP", "q", "0"))
	idle()
	newCoreClient(t, c.server, nil).expect("RPUSH q v", "1")
	c.Resume()
	c.Do(toArgs("PING"))
	c.Take()
	c.expect("SLOWLOG LEN", "0")
}

func TestRatesAndMemory(t *testing.T) {
	srv := newCoreServer(t)
	c, start := newCoreClient(t, srv, nil), time.Now()
	srv.sampleTraffic(start)
	for range 100 {
		c.expect("SETRANGE k 10000 v", "10001")
	}
	c.CountInput(4096)
	srv.sampleTraffic(start.Add(2 * time.Second))
	c.expect("INFO stats", `.*instantaneous_ops_per_sec:50\r.*instantaneous_input_kbps:2.00\r.*total_reads_processed:1\r\ntotal_writes_processed:100\r.*`)
	c.expect("MEMORY STATS", `peak.allocated \d{5,} .* keys.count 1 keys.bytes-per-key \d{5,} .*`)
	c.expect("MEMORY PURGE", "OK")
	c.expect("MEMORY MALLOC-STATS", `.*/memory/classes/total:bytes \d+.*`)
	c.expect("CONFIG SET maxmemory 1000000gb", "OK")
	c.expect("MEMORY DOCTOR", `- maxmemory is over three quarters .*`)
}

func TestSubexpiryCountsHashes(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	c.expect("SET other v", "OK")
	for _, step := range [][2]string{
		{"HSETEX a EX 100 FIELDS 2 f v g v", "1"}, {"COPY a b", "2"}, {"RENAME a b", "1"}, {"HSET a f v", "1"},
		{"HEXPIRE a 100 FIELDS 1 f", "2"}, {"SET b v", "1"}, {"HDEL a f", "0"},
	} {
		c.expect(step[0], `OK|\d`)
		c.expect("INFO keyspace", ".*,subexpiry="+step[1]+"\r\n")
	}
}

func TestStorageSectionCountsHitsAndMisses(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--enable-debug-command", "yes"), nil)
	c.expect("SET k v", "OK")
	c.expect("DEBUG EVICT", "OK")
	for range 3 {
		c.expect("GET k", "v")
	}
	c.expect("INFO storage", `.*hot_hits:3\r\nhot_misses:1\r\nhot_hit_rate:0.7500\r\ndirty_bytes:0\r.*checkpoints:[1-9].*disk_bytes:[1-9].*disk_full:0\r.*`)
}

func TestAverageTTL(t *testing.T) {
	srv := newCoreServer(t, "--enable-debug-command", "yes")
	c := newCoreClient(t, srv, nil)
	for _, step := range []struct {
		command string
		seconds int64
	}{
		{"SET plain v", 0}, {"SET a v EX 10000", 10000}, {"SET b v EX 30000", 20000}, {"DEBUG EVICT", 20000}, {"EXPIRE b 50000", 30000},
		{"RENAME b plain", 30000}, {"COPY plain c", 36666}, {"PERSIST a", 50000}, {"DEL c plain", 0},
	} {
		c.expect(step.command, `OK|\d`)
		const patienceMs = 300_000
		if got, want := srv.databaseFigures()[0].AverageTTLMs, step.seconds*1000; got > want+999 || got < max(want-patienceMs, 0) {
			t.Errorf("after %s: %d ms, want about %d", step.command, got, want)
		}
	}
	c.expect("PEXPIREAT a 9223372036854775807", "1")
	c.expect("INFO keyspace", `.*avg_ttl=\d{13},.*`)
}

func TestInfoDescribesListenersAndFunctions(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--bind", "127.0.0.1", "-::1", "--port", "7", "--unixsocket", "/s"), nil)
	c.expect("INFO server", `.*process_supervised:no\r.*listener0:name=tcp,bind=127.0.0.1,bind=-::1,port=7\r\nlistener1:name=unix,bind=/s\r\n`)
	c.do("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)")
	c.expect("INFO memory", `.*used_memory_scripts_eval:0\r.*used_memory_functions:57\r\nused_memory_scripts:57\r.*`)
}
