package settings

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// refused has the cause for each directive that no value makes safe to ignore.
var refused = map[string]string{
	"loadmodule": "Cairn cannot load modules, and their commands and data types would be missing",
	"sentinel":   "Cairn is not a Sentinel; run Redis's own, which can watch Cairn",
}

// otherNames are Valkey's names for settings that Redis has.
var otherNames = map[string]string{
	"primaryauth":                       "masterauth",
	"primaryuser":                       "masteruser",
	"commandlog-execution-slower-than":  "slowlog-log-slower-than",
	"commandlog-slow-execution-max-len": "slowlog-max-len",
}

var _ = add("Only one value",
	fixed("socket-mark-id", "0", "Cairn does not mark its sockets, so firewall rules would miss them"),
	fixed("client-default-resp", "2", "connections start in RESP2"),
	fixed("gopher-enabled", "no", "Cairn does not speak Gopher"),
	fixed("rdma-port", "0", "Cairn does not listen on RDMA"),
	fixed("import-mode", "no", "Cairn does not hold expiry back for an import"),
)

func fixed(name, value, cause string) Setting {
	return Setting{Name: name, Default: value, Change: AtStart, repeatable: true, value: only(value, cause), Doc: "Any other stops the start: " + cause + "."}
}

// ignored describes a setting that is checked and remembered, but has no effect. names is its name, and any
// older one after a space. The default is written as CONFIG GET shows it.
func ignored[T any](names, initial string, kind func(field func(*Values) *T) accessor) Setting {
	name, alias, _ := strings.Cut(names, " ")
	return Setting{Name: name, Alias: alias, Default: initial, Inert: true, value: accessor{
		get: func(v *Values) string {
			if text, changed := v.inert[name]; changed {
				return text
			}
			return initial
		},
		set: func(v *Values, text string) error {
			var value T
			checked := kind(func(*Values) *T { return &value })
			if err := checked.set(v, text); err != nil {
				return err
			}
			inert := map[string]string{}
			maps.Copy(inert, v.inert)
			inert[name], v.inert = checked.get(v), inert
			return nil
		},
	}}
}

// NewlyIgnored returns the settings without effect that have been given a value for the first time since before.
func (v *Values) NewlyIgnored(before *Values) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.inert)), func(name string) bool {
		_, old := before.inert[name]
		return old
	})
}

func between(least, most int64) func(func(*Values) *int64) accessor {
	return func(field func(*Values) *int64) accessor { return integer(least, most, field) }
}

func flag(names, initial string) Setting  { return ignored(names, initial, yesNo) }
func count(names, initial string) Setting { return ignored(names, initial, between(0, math.MaxInt64)) }
func word(names, initial string) Setting  { return ignored(names, initial, text) }

func signed(names, initial string) Setting {
	return ignored(names, initial, between(math.MinInt32, math.MaxInt32))
}

func amount(names, initial string) Setting {
	return ignored(names, initial, func(field func(*Values) *int64) accessor { return size(0, field) })
}

// anyOf takes one of the words, of which the first is the default.
func anyOf(names string, words ...string) Setting {
	return ignored(names, words[0], func(field func(*Values) *string) accessor { return choice(field, spelled(words...)) })
}

func phrase(names, initial string) Setting {
	s := word(names, initial)
	s.list = true
	return s
}

func atStart(s Setting) Setting {
	s.Change = AtStart
	return s
}

// unchanging is for a setting whose effect users would look for. A file may hold it, but CONFIG SET refuses another value.
func unchanging(s Setting) Setting {
	s.Change, s.repeatable = AtStart, true
	return s
}

func hidden(settings ...Setting) []Setting {
	for i := range settings {
		settings[i].hidden = true
	}
	return settings
}

// The settings without effect, under the reason for that.
var (
	_ = add("Values have one layout, which needs no tuning",
		count("hash-max-listpack-entries hash-max-ziplist-entries", "512"), amount("hash-max-listpack-value hash-max-ziplist-value", "64"),
		signed("list-max-listpack-size list-max-ziplist-size", "-2"), ignored("list-compress-depth", "0", between(0, math.MaxInt32)),
		count("set-max-intset-entries", "512"), count("set-max-listpack-entries", "128"), count("set-max-listpack-value", "64"),
		count("zset-max-listpack-entries zset-max-ziplist-entries", "128"), amount("zset-max-listpack-value zset-max-ziplist-value", "64"),
		flag("activerehashing", "yes"), flag("key-memory-histograms", "no"),
	)
	_ = add("Memory is Go's to manage, and big values are always freed in the background",
		flag("activedefrag", "no"), count("active-defrag-cycle-min", "1"), count("active-defrag-cycle-max", "25"),
		amount("active-defrag-ignore-bytes", "104857600"), count("active-defrag-max-scan-fields", "1000"),
		count("active-defrag-threshold-lower", "10"), count("active-defrag-threshold-upper", "100"),
		flag("jemalloc-bg-thread", "yes"), atStart(flag("disable-thp", "yes")),
		flag("lazyfree-lazy-eviction", "no"), flag("lazyfree-lazy-expire", "no"), flag("lazyfree-lazy-server-del", "no"),
		flag("lazyfree-lazy-user-del", "no"), flag("lazyfree-lazy-user-flush", "no"), flag("replica-lazy-flush slave-lazy-flush", "no"),
	)
	_ = add("There is no event loop to tune, and all cores are used",
		count("hz", "10"), flag("dynamic-hz", "yes"), atStart(count("io-threads", "1")), count("lookahead", "16"),
		ignored("active-expire-effort", "1", between(1, 10)),
		count("max-new-connections-per-cycle", "10"), count("max-new-tls-connections-per-cycle", "1"),
		count("maxmemory-eviction-tenacity", "10"),
	)
	_ = add("They are left to the system and the service manager",
		atStart(count("tcp-backlog", "511")), unchanging(anyOf("oom-score-adj", "no", "yes", "relative", "absolute")), unchanging(phrase("oom-score-adj-values", "0 200 800")),
		atStart(word("server-cpulist server_cpulist", "")), atStart(word("bio-cpulist bio_cpulist", "")),
		atStart(word("aof-rewrite-cpulist aof_rewrite_cpulist", "")), atStart(word("bgsave-cpulist bgsave_cpulist", "")),
	)
	_ = add("The log has no logo, crash report or values, the process keeps its title, and SORT compares bytes",
		atStart(flag("always-show-logo", "no")), flag("crash-log-enabled", "yes"), flag("crash-memcheck-enabled", "yes"),
		flag("hide-user-data-from-log", "no"), word("ignore-warnings", ""),
		atStart(flag("set-proc-title", "yes")), unchanging(word("proc-title-template", "{title} {listen-addr} {server-mode}")), unchanging(word("locale-collate", "")),
	)
	_ = add("The journal takes the AOF's place and trims itself, and replication leaves no RDB behind",
		count("auto-aof-rewrite-percentage", "100"), amount("auto-aof-rewrite-min-size", "67108864"), flag("no-appendfsync-on-rewrite", "no"),
		flag("aof-rewrite-incremental-fsync", "yes"), flag("aof-use-rdb-preamble", "yes"), flag("aof-timestamp-enabled", "no"),
		amount("aof-load-corrupt-tail-max-size", "0"), flag("rdb-del-sync-files", "no"),
	)
	_ = add("Replication has one way of working, and a replica stops following at a command that fails",
		count("repl-diskless-sync-delay", "5"), count("repl-diskless-sync-max-replicas", "0"),
		anyOf("repl-diskless-load", "disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"),
		flag("repl-disable-tcp-nodelay", "no"), amount("replica-full-sync-buffer-limit", "0"),
		flag("replica-ignore-maxmemory slave-ignore-maxmemory", "yes"), flag("replica-ignore-disk-write-errors", "no"),
		anyOf("propagation-error-behavior", "ignore", "panic", "panic-on-replicas"),
	)
	_ = add("Go's TLS picks among the three ciphers of TLS 1.3 itself, uses only elliptic curves, and keeps no sessions",
		unchanging(word("tls-ciphersuites", "")), unchanging(flag("tls-prefer-server-ciphers", "no")), unchanging(word("tls-dh-params-file", "")),
		count("tls-session-cache-size", "20480"), count("tls-session-cache-timeout", "300"),
	)
	_ = add("There are no modules, arrays or vector sets",
		atStart(anyOf("enable-module-command", "no", "yes", "local")), count("array-slice-size", "4096"), count("array-sparse-kmax", "10"), count("array-sparse-kmin", "5"),
		flag("vset-force-single-threaded-execution", "no"),
	)
	_ = add("A cluster keeps its state in etcd and has no bus. Its slots move by MIGRATE, and replicas stay with their primary",
		atStart(word("cluster-config-file", "nodes.conf")), amount("cluster-link-sendbuf-limit", "0"),
		unchanging(flag("cluster-allow-replica-migration", "yes")), unchanging(count("cluster-migration-barrier", "1")),
		amount("cluster-slot-migration-handoff-max-lag-bytes", "1048576"), count("cluster-slot-migration-write-pause-timeout", "10000"),
	)
	_ = add("Only keys are counted by slot",
		count("cluster-compatibility-sample-ratio", "0"), unchanging(phrase("cluster-slot-stats-enabled", "no")),
	)
	_ = add("Redis has dropped them, or keeps them for its own tests", hidden(
		word("list-max-ziplist-entries", ""), word("list-max-ziplist-value", ""), flag("lua-replicate-commands", "yes"), flag("io-threads-do-reads", "no"),
		signed("key-load-delay", "0"), amount("loading-process-events-interval-bytes", "2097152"),
		flag("use-exit-on-panic", "no"), flag("aof-disable-auto-gc", "no"), count("watchdog-period", "0"), count("cluster-ping-interval", "0"),
		flag("repl-rdb-channel", "yes"), flag("lazyexpire-nested-arbitrary-keys", "yes"), flag("aof-load-broken", "no"), amount("aof-load-broken-max-size", "4194304"),
	)...)
	_ = add("They tune what only Valkey has", hidden(
		count("active-defrag-cycle-us", "500"), word("availability-zone", ""), word("debug-context", ""), flag("enable-debug-assert", "no"),
		word("cluster-announce-client-ipv4", ""), word("cluster-announce-client-ipv6", ""), count("cluster-announce-client-port", "0"),
		count("cluster-announce-client-tls-port", "0"), count("cluster-blacklist-ttl", "60"), word("cluster-config-save-behavior", "sync"),
		count("cluster-databases", "1"), count("cluster-manual-failover-timeout", "5000"), count("cluster-slot-migration-log-max-len", "1000"),
		count("commandlog-large-reply-max-len", "128"), count("commandlog-large-request-max-len", "128"),
		word("commandlog-reply-larger-than", "1048576"), word("commandlog-request-larger-than", "1048576"),
		flag("dual-channel-replication-enabled", "no"), count("events-per-io-thread", "2"), flag("extended-redis-compatibility", "no"), word("hash-seed", ""),
		word("log-timestamp-format", "legacy"), flag("mptcp", "no"), flag("repl-mptcp", "no"), count("prefetch-batch-max-size", "16"),
		word("rdb-version-check", "strict"), phrase("rdma-bind", ""), signed("rdma-completion-vector", "-1"), amount("rdma-rx-size", "1048576"),
		word("slot-migration-max-failover-repl-bytes", "0"),
	)...)
)
