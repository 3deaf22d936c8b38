package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairndb/cairn/commands"
)

const (
	counter = prometheus.CounterValue
	gauge   = prometheus.GaugeValue
)

// fromInfo are the metrics that are one field of INFO each. One whose field is absent is left out.
var fromInfo = []struct {
	field, name string
	kind        prometheus.ValueType
	help        string
}{
	{"uptime_in_seconds", "uptime_seconds", gauge, "Time since the server started."},
	{"connected_clients", "connected_clients", gauge, "Open connections."},
	{"maxclients", "max_clients", gauge, "The most connections that are accepted."},
	{"blocked_clients", "blocked_clients", gauge, "Clients that wait for a key or the end of a pause."},
	{"pubsub_clients", "pubsub_clients", gauge, "Clients that listen to a channel."},
	{"total_connections_received", "connections_received_total", counter, "Connections accepted."},
	{"rejected_connections", "connections_rejected_total", counter, "Connections refused by maxclients or protected mode."},
	{"total_net_input_bytes", "net_input_bytes_total", counter, "Bytes from clients."},
	{"total_net_output_bytes", "net_output_bytes_total", counter, "Bytes to clients."},
	{"client_query_buffer_limit_disconnections", "query_buffer_disconnections_total", counter, "Clients dropped by client-query-buffer-limit."},
	{"client_output_buffer_limit_disconnections", "output_buffer_disconnections_total", counter, "Clients dropped by client-output-buffer-limit."},
	{"used_memory", "memory_used_bytes", gauge, "Data and scripts held in RAM."},
	{"maxmemory", "memory_max_bytes", gauge, "The RAM budget of the process."},
	{"keyspace_hits", "keyspace_hits_total", counter, "Reads of a key that exists."},
	{"keyspace_misses", "keyspace_misses_total", counter, "Reads of a key that does not exist."},
	{"expired_keys", "expired_keys_total", counter, "Keys removed at their deadline."},
	{"expired_subkeys", "expired_fields_total", counter, "Hash fields removed at their deadline."},
	{"evicted_keys", "evicted_keys_total", counter, "Keys removed to stay within maxdisk."},
	{"slowlog_commands_count", "slow_commands_total", counter, "Commands that entered the slow log."},
	{"acl_access_denied_auth", "acl_denied_auth_total", counter, "Failed logins."},
	{"acl_access_denied_cmd", "acl_denied_command_total", counter, "Commands refused by name."},
	{"acl_access_denied_key", "acl_denied_key_total", counter, "Commands refused for a key."},
	{"acl_access_denied_channel", "acl_denied_channel_total", counter, "Commands refused for a channel."},
	{"hot_bytes", "hot_bytes", gauge, "The size of the hot tier."},
	{"hot_limit_bytes", "hot_limit_bytes", gauge, "The room that the hot tier has."},
	{"hot_hits", "hot_hits_total", counter, "Lookups of a key that memory answered."},
	{"hot_misses", "hot_misses_total", counter, "Lookups of a key that went to the tables."},
	{"dirty_bytes", "dirty_bytes", gauge, "Changes that wait for a checkpoint."},
	{"block_cache_bytes", "block_cache_bytes", gauge, "The size of the cache of table blocks."},
	{"block_cache_hits", "block_cache_hits_total", counter, "Reads of a block that was cached."},
	{"block_cache_misses", "block_cache_misses_total", counter, "Reads of a block from a file."},
	{"journal_bytes", "journal_bytes", gauge, "The size of the journal on disk."},
	{"journal_offset", "journal_offset_bytes", gauge, "The journal's offset, which is also that of replication."},
	{"checkpoints", "checkpoints_total", counter, "Checkpoints completed."},
	{"write_slowdowns", "write_slowdowns_total", counter, "Writes held back for a checkpoint or a compaction."},
	{"compaction_debt_bytes", "compaction_debt_bytes", gauge, "Bytes that compaction has yet to rewrite."},
	{"disk_bytes", "table_bytes", gauge, "The size of the tables on disk."},
	{"disk_reads", "disk_reads_total", counter, "Reads of a row or a run that was not in the hot tier."},
	{"disk_dead_bytes", "disk_dead_bytes", gauge, "The part of the tables that awaits compaction."},
	{"disk_used_bytes", "disk_used_bytes", gauge, "What counts against maxdisk."},
	{"disk_limit_bytes", "disk_limit_bytes", gauge, "The maxdisk in force, or 0."},
	{"disk_free_bytes", "disk_free_bytes", gauge, "Free space on the file system."},
	{"disk_reserve_bytes", "disk_reserve_bytes", gauge, "Free space that is kept for compaction."},
	{"disk_full", "disk_full", gauge, "1 while writes are refused for lack of space."},
	{"damaged_tables", "damaged_tables", gauge, "Tables in which a read has found damage."},
	{"connected_slaves", "connected_replicas", gauge, "Replicas that follow this server."},
	{"master_last_io_seconds_ago", "primary_last_io_seconds", gauge, "On a replica, the time since the primary last sent anything."},
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("cairn_"+name, help, labels, nil)
}

var (
	up       = describe("up", "1 while clients can use the data.")
	info     = describe("info", "The versions and the role.", "version", "redis_version", "role")
	linkUp   = describe("primary_link_up", "On a replica, 1 while it follows its primary.")
	keys     = describe("db_keys", "Keys in a database.", "db")
	expiring = describe("db_keys_expiring", "Keys with a deadline in a database.", "db")
	replies  = describe("errors_total", "Error replies, by their first word.", "code")
	calls    = describe("commands_total", "Calls that ran.", "cmd")
	rejected = describe("commands_rejected_total", "Calls refused before they ran.", "cmd")
	failed   = describe("commands_failed_total", "Calls that ran and gave an error.", "cmd")
	duration = describe("command_duration_seconds", "How long calls ran, without time spent blocked.", "cmd")
)

type collector struct{ *Endpoints }

// Describe implements prometheus.Collector. Which metrics there are depends on the server's state.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
	}
	emit(up, gauge, oneIf(c.problem() == ""))
	f, ok := c.figures()
	if !ok {
		return
	}
	emit(info, gauge, 1, commands.Version, commands.RedisVersion, f.Fields["role"])
	for _, m := range fromInfo {
		if value, err := strconv.ParseInt(f.Fields[m.field], 10, 64); err == nil {
			emit(describe(m.name, m.help), m.kind, value)
		}
	}
	if status, isReplica := f.Fields["master_link_status"]; isReplica {
		emit(linkUp, gauge, oneIf(status == "up"))
	}
	for _, db := range f.Databases {
		emit(keys, gauge, db.Keys, strconv.Itoa(db.Number))
		emit(expiring, gauge, db.Expiring, strconv.Itoa(db.Number))
	}
	// Scripts make up codes of any bytes, and a label must be UTF-8.
	byLabel := map[string]int64{}
	for code, count := range f.Errors {
		byLabel[strings.ToValidUTF8(code, "\uFFFD")] += count
	}
	for label, count := range byLabel {
		emit(replies, counter, count, label)
	}
	for _, command := range f.Commands {
		emit(calls, counter, command.Calls, command.Name)
		emit(rejected, counter, command.Rejected, command.Name)
		emit(failed, counter, command.Failed, command.Name)
		if command.Durations.Count > 0 {
			out <- prometheus.MustNewConstHistogram(duration, uint64(command.Durations.Count), command.Time.Seconds(), bucketsOf(command), command.Name)
		}
	}
}

func (c collector) figures() (commands.Figures, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.engine == nil {
		return commands.Figures{}, false
	}
	return c.engine.Figures(), true
}

// bucketsOf takes every other bound, from 4 µs to 4 s, which halves the series.
func bucketsOf(command commands.CommandFigures) map[float64]uint64 {
	buckets, i := map[float64]uint64{}, 0
	for bound, count := range command.Durations.Cumulative() {
		if i > 0 && i%2 == 0 && bound.Seconds() < 5 {
			buckets[bound.Seconds()] = uint64(count)
		}
		i++
	}
	return buckets
}

func oneIf(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}
