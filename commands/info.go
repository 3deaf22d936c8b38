package commands

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cairndb/cairn/commands/acl"
)

var _ = register(Spec{Name: "info", Arity: -1, Flags: Loading | Stale, ACL: aclDangerous,
	Summary:     "Report on the server, by section.",
	Differences: "Fields that Cairn does not measure are left out, and the section `storage` is added. See [monitoring](monitoring.md#info).",
	Session:     infoCommand})

var infoSections = []struct {
	title     string
	byDefault bool
	write     func(*Server, *infoReport)
}{
	{"Server", true, infoServer},
	{"Clients", true, infoClients},
	{"Memory", true, infoMemory},
	{"Persistence", true, infoPersistence},
	{"Storage", true, infoStorage},
	{"Stats", true, infoStats},
	{"Replication", true, infoReplication},
	{"CPU", true, infoCPU},
	{"Modules", true, func(*Server, *infoReport) {}},
	{"Commandstats", false, infoCommandStats},
	{"Errorstats", true, infoErrorStats},
	{"Latencystats", false, infoLatencyStats},
	{"Cluster", true, func(srv *Server, r *infoReport) { r.number("cluster_enabled", int64(countTrue(srv.cluster != nil))) }},
	{"Keyspace", true, infoKeyspace},
}

func infoCommand(s *Session, args Args, out *Reply) error {
	out.Verbatim(s.server.info(args[1:]))
	return nil
}

// info returns the named sections, or the default ones.
func (srv *Server) info(names Args) string {
	asked := func(name string) bool {
		return slices.ContainsFunc(names, func(arg []byte) bool { return isWord(arg, name) })
	}
	all, defaults := asked("all") || asked("everything"), len(names) == 0 || asked("default")
	var report infoReport
	for _, section := range infoSections {
		if all || defaults && section.byDefault || asked(strings.ToLower(section.title)) {
			if report.Len() > 0 {
				report.WriteString("\r\n")
			}
			report.WriteString("# " + section.title + "\r\n")
			section.write(srv, &report)
		}
	}
	return report.String()
}

// infoReport collects lines of the form name:value.
type infoReport struct{ strings.Builder }

var (
	infoLineBreaks = strings.NewReplacer("\r", " ", "\n", " ")
	infoNameBreaks = strings.NewReplacer("\r", "_", "\n", "_", ":", "_", "#", "_")
)

func (r *infoReport) text(name, value string) {
	r.WriteString(name + ":" + infoLineBreaks.Replace(value) + "\r\n")
}

func (r *infoReport) number(name string, value int64) { r.text(name, strconv.FormatInt(value, 10)) }

func (r *infoReport) fraction(name string, value float64) { r.text(name, fmt.Sprintf("%.2f", value)) }

func inMillis(d time.Duration) float64 { return d.Seconds() * 1000 }

// size writes a number of bytes, and again in Redis's form for people.
func (r *infoReport) size(name string, bytes int64) {
	r.number(name, bytes)
	human := fmt.Sprintf("%dB", bytes)
	for i, unit := range "KMGTP" {
		if scale := int64(1) << (10 * (i + 1)); bytes >= scale {
			human = fmt.Sprintf("%.2f%c", float64(bytes)/float64(scale), unit)
		}
	}
	r.text(name+"_human", human)
}

func infoServer(srv *Server, r *infoReport) {
	conf, uptime := srv.settings.Values(), time.Since(srv.started)
	executable, _ := os.Executable() // Empty if the system cannot tell.
	file := conf.File
	if file != "" {
		file, _ = filepath.Abs(file)
	}
	r.text("redis_version", RedisVersion)
	r.text("cairn_version", Version)
	revision, modified := buildRevision()
	r.text("redis_git_sha1", revision)
	r.number("redis_git_dirty", modified)
	r.text("redis_mode", srv.modeName())
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		r.text("os", unix.ByteSliceToString(system.Sysname[:])+" "+unix.ByteSliceToString(system.Release[:])+" "+unix.ByteSliceToString(system.Machine[:]))
	}
	r.number("arch_bits", strconv.IntSize)
	r.text("multiplexing_api", cmp.Or(map[string]string{"linux": "epoll"}[runtime.GOOS], "kqueue"))
	r.text("go_version", runtime.Version())
	r.number("process_id", int64(os.Getpid()))
	r.text("process_supervised", conf.Process.Manager().String())
	r.text("run_id", srv.runID)
	r.number("tcp_port", cmp.Or(conf.Port, conf.TLS.Port))
	r.number("server_time_usec", time.Now().UnixMicro())
	r.number("uptime_in_seconds", int64(uptime/time.Second))
	r.number("uptime_in_days", int64(uptime/(24*time.Hour)))
	r.text("executable", executable)
	r.text("config_file", file)
	// Redis numbers them by kind.
	bound := "bind=" + strings.Join(conf.Bind, ",bind=")
	if conf.Port != 0 && len(conf.Bind) > 0 {
		r.text("listener0", fmt.Sprintf("name=tcp,%s,port=%d", bound, conf.Port))
	}
	if path := conf.Path(conf.Clients.UnixSocket); path != "" {
		r.text("listener1", "name=unix,bind="+path)
	}
	if conf.TLS.Port != 0 && len(conf.Bind) > 0 {
		r.text("listener2", fmt.Sprintf("name=tls,%s,port=%d", bound, conf.TLS.Port))
	}
}

// buildRevision returns the commit that the program was built from, and 1 if the tree had changes.
func buildRevision() (revision string, modified int64) {
	revision = "00000000"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				revision = fmt.Sprintf("%.8s", setting.Value)
			} else if setting.Key == "vcs.modified" && setting.Value == "true" {
				modified = 1
			}
		}
	}
	return revision, modified
}

func infoClients(srv *Server, r *infoReport) {
	var subscribers, timed, maxOutput int64
	for _, s := range srv.listSessions() {
		if maxOutput = max(maxOutput, s.outbox.size()); s.subscribed.Load() {
			subscribers++
		}
		if s.waitsWithTimeout() {
			timed++
		}
	}
	r.number("connected_clients", int64(srv.countSessions()))
	links := 0
	if srv.cluster != nil {
		links = len(srv.cluster.bus.Links())
	}
	r.number("cluster_connections", int64(links))
	r.number("maxclients", srv.maxClients())
	r.number("client_recent_max_output_buffer", maxOutput)
	r.number("blocked_clients", srv.blocking.clients.Load()+srv.pauses.waiting.Load())
	r.number("tracking_clients", srv.tracking.clients.Load())
	r.number("pubsub_clients", subscribers)
	r.number("watching_clients", srv.watches.clients.Load())
	r.number("clients_in_timeout_table", timed)
	watchedKeys, _ := srv.watches.countKeys()
	r.number("total_watched_keys", watchedKeys)
	blockingKeys, onNoKey := srv.blocking.countKeys()
	r.number("total_blocking_keys", blockingKeys)
	r.number("total_blocking_keys_on_nokey", onNoKey)
}

func infoPersistence(srv *Server, r *infoReport) {
	infoLoading(srv, r)
	r.number("async_loading", 0)
	infoSaving(srv, r)
}

func infoStorage(srv *Server, r *infoReport) {
	stats := srv.store.Stats()
	r.number("hot_bytes", stats.HotBytes)
	r.number("hot_limit_bytes", stats.HotLimitBytes)
	r.number("hot_hits", stats.HotHits)
	r.number("hot_misses", stats.HotMisses)
	r.text("hot_hit_rate", fmt.Sprintf("%.4f", ratio(stats.HotHits, stats.HotHits+stats.HotMisses)))
	r.number("dirty_bytes", stats.DirtyBytes)
	r.number("block_cache_bytes", stats.CacheBytes)
	r.number("block_cache_hits", stats.CacheHits)
	r.number("block_cache_misses", stats.CacheMisses)
	r.number("disk_reads", stats.DiskReads)
	r.number("journal_bytes", stats.JournalBytes)
	r.number("journal_offset", stats.JournalOffset)
	r.number("checkpoints", stats.Checkpoints)
	r.number("write_slowdowns", stats.WriteSlowdowns)
	r.number("compaction_debt_bytes", stats.CompactionDebtBytes)
	r.number("disk_bytes", stats.DiskBytes)
	r.number("disk_dead_bytes", stats.DiskDeadBytes)
	r.number("disk_used_bytes", stats.DiskUsedBytes)
	r.number("disk_limit_bytes", stats.DiskLimitBytes)
	r.number("disk_free_bytes", stats.DiskFreeBytes)
	r.number("disk_reserve_bytes", stats.DiskReserveBytes)
	r.text("disk_full", map[bool]string{false: "0", true: "1"}[stats.DiskFull])
	r.number("damaged_tables", stats.DamagedTables)
}

func infoStats(srv *Server, r *infoReport) {
	var errorReplies int64
	var slow slowTally
	for _, tally := range srv.slowlog.readTallies() {
		slow = slow.plus(tally)
	}
	for _, count := range srv.stats.errorCounts() {
		errorReplies += count
	}
	store := srv.store.Stats()
	traffic, rates := srv.stats.traffic(), srv.sampler.rates()
	r.number("total_connections_received", srv.stats.connections.Load())
	r.number("total_commands_processed", srv.stats.allCalls())
	r.number("instantaneous_ops_per_sec", int64(math.Round(rates.commands)))
	r.number("total_net_input_bytes", traffic.inputBytes+srv.replica.inputBytes.Load())
	r.number("total_net_output_bytes", traffic.outputBytes+srv.primary.outputBytes.Load())
	r.number("total_net_repl_input_bytes", srv.replica.inputBytes.Load())
	r.number("total_net_repl_output_bytes", srv.primary.outputBytes.Load())
	r.fraction("instantaneous_input_kbps", (rates.inputBytes+rates.replInputBytes)/1024)
	r.fraction("instantaneous_output_kbps", (rates.outputBytes+rates.replOutputBytes)/1024)
	r.fraction("instantaneous_input_repl_kbps", rates.replInputBytes/1024)
	r.fraction("instantaneous_output_repl_kbps", rates.replOutputBytes/1024)
	r.number("rejected_connections", srv.stats.refusedConnections.Load())
	r.number("sync_full", srv.primary.fullSyncs.Load())
	r.number("sync_partial_ok", srv.primary.partialSyncs.Load())
	r.number("sync_partial_err", srv.primary.refusedPartialSyncs.Load())
	r.number("expired_subkeys", store.ExpiredFields-srv.stats.fieldsExpiredEarlier.Load())
	r.number("expired_keys", store.ExpiredKeys-srv.stats.keysExpiredEarlier.Load())
	r.number("evicted_keys", store.EvictedKeys-srv.stats.keysEvictedEarlier.Load())
	r.number("evicted_clients", srv.stats.evictedClients.Load())
	r.number("evicted_scripts", srv.scripting.cache.Stats().Evicted)
	r.number("keyspace_hits", traffic.hits)
	r.number("keyspace_misses", traffic.misses)
	r.number("pubsub_channels", srv.broker.countTopics(plainChannel))
	r.number("pubsub_patterns", srv.broker.countTopics(channelPattern))
	r.number("pubsubshard_channels", srv.broker.countTopics(shardChannel))
	r.number("latest_fork_usec", 0)
	r.number("total_forks", 0)
	r.number("migrate_cached_sockets", int64(srv.migrations.Idle()))
	r.number("migrate_partial_keys", int64(len(srv.store.Parked())))
	trackedKeys, trackedItems, trackedPrefixes := srv.tracking.totals()
	r.number("tracking_total_keys", trackedKeys)
	r.number("tracking_total_items", trackedItems)
	r.number("tracking_total_prefixes", trackedPrefixes)
	r.number("total_error_replies", errorReplies)
	r.number("total_reads_processed", traffic.reads)
	r.number("total_writes_processed", traffic.writes)
	r.number("client_query_buffer_limit_disconnections", srv.stats.oversizedRequests.Load())
	r.number("client_output_buffer_limit_disconnections", srv.stats.outputLimitCloses.Load())
	r.number("slowlog_commands_count", slow.count)
	r.fraction("slowlog_commands_time_ms_max", inMillis(slow.max))
	r.fraction("slowlog_commands_time_ms_sum", inMillis(slow.sum))
	r.number("acl_access_denied_auth", srv.access.log.Count(acl.DeniedAuth))
	r.number("acl_access_denied_cmd", srv.access.log.Count(acl.DeniedCommand))
	r.number("acl_access_denied_key", srv.access.log.Count(acl.DeniedKey))
	r.number("acl_access_denied_channel", srv.access.log.Count(acl.DeniedChannel))
	r.number("acl_access_denied_tls_cert", srv.access.log.Count(acl.DeniedCertificate))
}

func infoCPU(_ *Server, r *infoReport) {
	for _, who := range []struct {
		suffix string
		id     int
	}{{"", unix.RUSAGE_SELF}, {"_children", unix.RUSAGE_CHILDREN}} {
		var usage unix.Rusage
		if unix.Getrusage(who.id, &usage) == nil {
			r.text("used_cpu_sys"+who.suffix, fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
			r.text("used_cpu_user"+who.suffix, fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
		}
	}
}

func infoCommandStats(srv *Server, r *infoReport) {
	tallies := srv.slowlog.readTallies()
	for _, c := range srv.commandFigures() {
		line := fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			c.Calls, c.Time.Microseconds(), ratio(int64(c.Time), c.Calls)/1000, c.Rejected, c.Failed)
		if slow := tallies[c.Name]; slow.count > 0 {
			line += fmt.Sprintf(",slowlog_count=%d,slowlog_time_ms_sum=%.2f,slowlog_time_ms_max=%.2f", slow.count, inMillis(slow.sum), inMillis(slow.max))
		}
		r.text("cmdstat_"+c.Name, line)
	}
}

func infoLatencyStats(srv *Server, r *infoReport) {
	conf := srv.settings.Values()
	if !conf.LatencyTracking || len(conf.LatencyPercentiles) == 0 {
		return
	}
	for _, c := range srv.commandFigures() {
		if c.Durations.Count == 0 {
			continue
		}
		var shown []string
		for _, p := range conf.LatencyPercentiles {
			shown = append(shown, fmt.Sprintf("p%s=%.3f", strconv.FormatFloat(p, 'f', -1, 64), inMillis(c.Durations.Percentile(p))*1000))
		}
		r.text("latency_percentiles_usec_"+c.Name, strings.Join(shown, ","))
	}
}

func infoErrorStats(srv *Server, r *infoReport) {
	counts := srv.stats.errorCounts()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		r.text("errorstat_"+infoNameBreaks.Replace(code), fmt.Sprintf("count=%d", counts[code]))
	}
}

func infoKeyspace(srv *Server, r *infoReport) {
	for _, db := range srv.databaseFigures() {
		line := fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d", db.Keys, db.Expiring, db.AverageTTLMs)
		if db.Subexpiring >= 0 {
			line += fmt.Sprintf(",subexpiry=%d", db.Subexpiring)
		}
		r.text("db"+strconv.Itoa(db.Number), line)
	}
}
