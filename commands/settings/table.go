package settings

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/cairndb/cairn/kv"
)

// Setting describes one directive.
type Setting struct {
	Name, Alias string
	Default     string
	Change      Change
	Inert       bool // accepted and reported, with no effect
	Secret      bool // its value stays out of logs, errors, MONITOR and SLOWLOG
	Doc         string
	Section     string // its heading in the reference page

	hidden bool // CONFIG GET shows it only when it is asked for by name
	list   bool // takes several values on a line, which its accessor gets joined by spaces
	// repeatable lets CONFIG SET give an AtStart setting its present value, for tools that set back all that they have read.
	repeatable bool
	value      accessor
}

// Change says when a setting can be given.
type Change uint8

// The kinds of Change.
const (
	Anytime   Change = iota // by CONFIG SET too
	AtStart                 // by the file or the command line
	Protected               // by CONFIG SET only under enable-protected-configs
	FileOnly                // by the file or the command line; CONFIG GET and CONFIG SET do not know it
)

// Table describes every setting.
func Table() []Setting { return slices.Clone(table) }

// Names returns every name of the setting, its own first.
func (s *Setting) Names() []string {
	names := strings.Fields(s.Name + " " + s.Alias)
	for other, name := range otherNames {
		if name == s.Name {
			names = append(names, other)
		}
	}
	return names
}

func find(name string) *Setting {
	name = cmp.Or(otherNames[name], name)
	for i := range table {
		if s := &table[i]; name == s.Name || name != "" && name == s.Alias {
			return s
		}
	}
	return nil
}

// IsSecret reports whether the value of the named setting must not be shown.
func IsSecret(name string) bool {
	s := find(strings.ToLower(name))
	return s != nil && s.Secret
}

var table []Setting

// add joins settings to the table, under a heading of the reference page.
func add(section string, settings ...Setting) struct{} {
	for _, s := range settings {
		if find(s.Name) != nil {
			panic("two settings are named " + s.Name)
		}
		s.Section = section
		table = append(table, s)
	}
	return struct{}{}
}

var _ = add("General", general...)

var general = []Setting{
	{
		Name: "dir", Default: "./data", Change: Protected,
		value: path(func(v *Values) *string { return &v.Dir }),
		Doc:   "The folder that holds the data. It is created if it is missing. One server at a time can use it, and it cannot change while that runs.",
	},
	{
		Name: "bind", Default: "* -::*", Change: AtStart, list: true, repeatable: true,
		value: addresses(func(v *Values) *[]string { return &v.Bind }),
		Doc:   "The addresses to listen on. `*` is every IPv4 address and `::*` every IPv6 one. One that starts with `-` is skipped if the machine lacks it. Empty means none.",
	},
	{
		Name:  "bind-source-addr",
		value: typed(func(v *Values) *netip.Addr { return &v.SourceAddr }, formatSource, parseSource),
		Doc:   "The address from which to make new connections, to a primary or for MIGRATE. Empty leaves it to the system.",
	},
	{
		Name: "port", Default: "6379", Change: AtStart, repeatable: true,
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Port }),
		Doc:   "The TCP port, or 0 for none.",
	},
	{
		Name: "databases", Default: "16", Change: AtStart,
		value: integer(1, MaxDatabases, func(v *Values) *int64 { return &v.Databases }),
		Doc:   "How many databases SELECT can choose from, at most 65536.",
	},
	{
		Name: "maxmemory", Default: "0",
		value: memoryBudget,
		Doc: "The RAM budget of the whole process. Less than 32mb counts as that, with a warning. Unlike in Redis it never deletes data or refuses a write: what does not fit is read from disk. " +
			"0 means a quarter of the machine's or container's memory, which leaves the rest to the page cache.",
	},
	{
		Name: "appendfsync", Default: "everysec",
		value: choice(func(v *Values) *kv.SyncPolicy { return &v.AppendFsync },
			[]option[kv.SyncPolicy]{{"everysec", kv.SyncEverySecond}, {"always", kv.SyncAlways}, {"no", kv.SyncNever}}),
		Doc: "What a power cut may take: nothing acknowledged (`always`, the slowest), about a second (`everysec`), or what the system has yet to write (`no`). " +
			"A crash of the process alone loses nothing under any of them.",
	},
	{
		Name: "requirepass", Secret: true,
		value: text(func(v *Values) *string { return &v.RequirePass }),
		Doc:   "The password of the [user](security.md) `default`, which clients must give to AUTH or HELLO. Empty means none.",
	},
	{
		Name: "protected-mode", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.ProtectedMode }),
		Doc:   "While the user `default` needs no password, serve only clients on the loopback interface.",
	},
	{
		Name: "maxclients", Default: "10000",
		value: integer(1, math.MaxUint32, func(v *Values) *int64 { return &v.MaxClients }),
		Doc:   "How many clients may be connected at once. Fewer are accepted, with a warning at start, if `ulimit -n` would leave the store too few files.",
	},
	{
		Name: "proto-max-bulk-len", Default: "512mb",
		value: size(1<<20, func(v *Values) *int64 { return &v.ProtoMaxBulkLen }),
		Doc:   "The longest argument and the longest string, at least 1mb. No string grows past 1 TB. An argument is in memory while its command runs, on top of `maxmemory`.",
	},
	{
		Name: "client-query-buffer-limit", Default: "1gb",
		value: size(1<<20, func(v *Values) *int64 { return &v.ClientQueryBufferLimit }),
		Doc:   "The most that all the arguments of one command, or of one MULTI, may take, at least 1mb. A client that sends more is disconnected.",
	},
	{
		Name: "client-output-buffer-limit", Default: "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", list: true,
		value: outputLimits,
		Doc: "For each class of client, how many bytes may [wait for it](#client-buffers): a hard limit, and a soft one with the seconds for which it may be passed. " +
			"A client past either is disconnected. While `normal` has no limit, its replies wait instead, and that of `pubsub` applies to its invalidations.",
	},
	{
		Name:  "notify-keyspace-events",
		value: keyspaceEvents(),
		Doc:   "Which [keyspace events](events.md#keyspace-notifications) are published, and on which channels, in Redis's letters. `KEA` gives the usual ones. Empty means none.",
	},
	{
		Name: "tracking-table-max-keys", Default: "1000000",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.TrackingTableMaxKeys }),
		Doc:   "How many keys CLIENT TRACKING remembers, or 0 for any number. Past that, or past a sixteenth of `maxmemory`, keys are invalidated early.",
	},
	{
		Name: "hll-sparse-max-bytes", Default: "3000",
		value: size(0, func(v *Values) *int64 { return &v.HLLSparseMaxBytes }),
		Doc:   "The size past which a HyperLogLog takes its dense form of 12 KB, which is faster to update.",
	},
	{
		Name: "busy-reply-threshold", Alias: "lua-time-limit", Default: "5000",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.BusyReplyThreshold }),
		Doc:   "After how many milliseconds of a script other clients get BUSY instead of waiting, and may kill it. 0 means never.",
	},
	{
		Name: "stream-node-max-entries", Default: "100",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.StreamNodeMaxEntries }),
		Doc:   "The most entries in a stream's node, or 0 for any number. Trimming with `~` removes whole nodes, by default up to 100 times this many entries. It does not affect storage.",
	},
	{
		Name: "stream-node-max-bytes", Default: "4096",
		value: size(0, func(v *Values) *int64 { return &v.StreamNodeMaxBytes }),
		Doc:   "The size, as Redis counts it, at which a stream's node ends too, or 0 for no limit.",
	},
	{
		Name: "stream-idmp-duration", Default: "100",
		value: integer(1, MaxIDMPDuration, func(v *Values) *int64 { return &v.StreamIDMPDuration }),
		Doc:   "For how many seconds a new stream recognises a repeat of an XADD with IDMP or IDMPAUTO. XCFGSET changes it for one stream.",
	},
	{
		Name: "stream-idmp-maxsize", Default: "100",
		value: integer(1, MaxIDMPSize, func(v *Values) *int64 { return &v.StreamIDMPMaxSize }),
		Doc:   "How many such messages a new stream remembers of each producer.",
	},
	{
		Name: "sanitize-dump-payload", Default: "yes",
		value: choice(func(v *Values) *string { return &v.sanitizePayloads }, spelled("no", "yes", "clients")),
		Doc:   "`no` and `clients` are accepted, but check no less: Cairn decodes every RESTORE payload and RDB file in full, and refuses what is malformed.",
	},
	{
		Name: "enable-debug-command", Default: "no", Change: AtStart,
		value: choice(func(v *Values) *Access { return &v.EnableDebugCommand }, accessOptions),
		Doc:   "Who may use DEBUG: `no`, `yes`, or `local` for clients on this machine.",
	},
}

// MaxDatabases bounds the table of databases, which every checkpoint saves.
const MaxDatabases = 1 << 16

// The most seconds for which, and the most messages of a producer that, a stream can remember.
const (
	MaxIDMPDuration = 86400
	MaxIDMPSize     = 10000
)
