//go:build apps

package main

import (
	"net/http"
	"os/exec"
	"strconv"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// TestAppRedisExporter has Debian's exporter scrape as a user with the permissions that docs/monitoring.md gives it.
func TestAppRedisExporter(t *testing.T) {
	withNewServers(t, func(t *testing.T, server *resptest.Process) {
		client := server.Connect(t)
		do(t, client, "CONFIG", "SET", "latency-monitor-threshold", "1", "slowlog-log-slower-than", "1000", "maxmemory", "100mb")
		do(t, client, "ACL", "SETUSER", "exporter", "on", ">pw", "+@connection", "+info", "+config|get", "+slowlog", "+latency", "+@read", "~*")
		do(t, client, "RPUSH", "queue", "a", "b")
		do(t, client, "SET", "k", "7", "EX", "1000")
		do(t, client, "EVAL", "for i = 1, 2e6 do end", "0")

		addr := freeAddr()
		exporter := exec.CommandContext(t.Context(), "prometheus-redis-exporter", "-web.listen-address", addr,
			"-redis.addr", "redis://127.0.0.1:"+strconv.Itoa(server.Port), "-redis.user", "exporter", "-redis.password", "pw",
			"-check-keys", "queue,k*", "-export-client-list", "-include-system-metrics")
		if err := exporter.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = exporter.Wait() }) // The end of the test kills it.
		var text string
		eventually(t, "the exporter", func() bool {
			var status int
			status, text = httpGet(addr, "/metrics")
			return status == http.StatusOK
		})
		expectLines(t, text, "redis_up 1\n", `redis_exporter_last_scrape_error{err=""} 0`, `redis_db_keys{db="db0"} 2`, `redis_db_keys_expiring{db="db0"} 1`,
			`redis_commands_total{cmd="rpush"} 1`, `redis_key_size{db="db0",key="queue"} 2`, `redis_key_value{db="db0",key="k"} 7`,
			"redis_memory_max_bytes 1.048576e+08", "redis_memory_used_bytes ", "redis_memory_used_rss_bytes ", "redis_connected_clients 2\n",
			"redis_slowlog_length ", `redis_latency_spike_duration_seconds{event_name="command"} `, `redis_latency_percentiles_usec_count{cmd="set"} 1`,
			"redis_cpu_user_seconds_total ", "redis_connected_client")
	})
}
