package settings

import (
	"errors"
	"io/fs"
	"log/slog"
	"log/syslog"
	"math"
	"strconv"
)

// Process is the settings about how the server fits into the system.
type Process struct {
	Daemonize  bool
	Supervised Supervisor
	PIDFile    string

	LogFile        string
	LogLevel       slog.Level
	LogFormat      string
	Syslog         bool
	SyslogIdent    string
	SyslogFacility syslog.Priority
}

// Supervisor is the kind of service manager that waits for the server.
type Supervisor uint8

// The kinds of Supervisor.
const (
	NoSupervisor Supervisor = iota
	Systemd
	Upstart
	AnySupervisor
)

// Redis's levels that slog has no name for.
const (
	LevelVerbose = slog.LevelDebug + 2
	levelNothing = slog.Level(math.MaxInt32)
)

var _ = add("Process and log",
	Setting{
		Name: "daemonize", Default: "no", Change: AtStart,
		value: yesNo(func(v *Values) *bool { return &v.Process.Daemonize }),
		Doc:   "Run in the background. The command returns once the server listens, or with the error that stopped it. Without a `logfile` the log is dropped.",
	},
	Setting{
		Name: "supervised", Default: "no", Change: AtStart,
		value: choice(func(v *Values) *Supervisor { return &v.Process.Supervised },
			[]option[Supervisor]{{"upstart", Upstart}, {"systemd", Systemd}, {"auto", AnySupervisor}, {"no", NoSupervisor}}),
		Doc: "The service manager to tell when the server listens: `systemd`, `upstart`, `auto` or `no`. Under one, `daemonize` is ignored.",
	},
	Setting{
		Name: "pidfile", Change: AtStart,
		value: text(func(v *Values) *string { return &v.Process.PIDFile }),
		Doc:   "A file that holds the process id while the server runs. If it cannot be written, that is logged. Empty means none, also under `daemonize`.",
	},
	Setting{
		Name: "logfile", Change: AtStart,
		value: text(func(v *Values) *string { return &v.Process.LogFile }),
		Doc:   "The file to append the log to. It can be rotated at any time, with no signal. Empty means standard error.",
	},
	Setting{
		Name: "loglevel", Default: "notice",
		value: choice(func(v *Values) *slog.Level { return &v.Process.LogLevel }, []option[slog.Level]{
			{"debug", slog.LevelDebug}, {"verbose", LevelVerbose}, {"notice", slog.LevelInfo}, {"warning", slog.LevelWarn}, {"nothing", levelNothing},
		}),
		Doc: "`debug`, `verbose`, `notice`, `warning` or `nothing`.",
	},
	Setting{
		Name: "log-format", Default: "logfmt", Change: AtStart, repeatable: true,
		value: choice(func(v *Values) *string { return &v.Process.LogFormat }, []option[string]{{"legacy", "legacy"}, {"logfmt", "logfmt"}, {"json", "json"}}),
		Doc:   "`logfmt` for lines of `name=value`, or `json`. Valkey's `legacy` gives the first.",
	},
	Setting{
		Name: "syslog-enabled", Default: "no", Change: AtStart,
		value: yesNo(func(v *Values) *bool { return &v.Process.Syslog }),
		Doc:   "Send the log to the system's logger too.",
	},
	Setting{
		Name: "syslog-ident", Default: "redis", Change: AtStart,
		value: text(func(v *Values) *string { return &v.Process.SyslogIdent }),
		Doc:   "The name under which to do that.",
	},
	Setting{
		Name: "syslog-facility", Default: "local0", Change: AtStart,
		value: choice(func(v *Values) *syslog.Priority { return &v.Process.SyslogFacility }, []option[syslog.Priority]{
			{"user", syslog.LOG_USER}, {"local0", syslog.LOG_LOCAL0}, {"local1", syslog.LOG_LOCAL1}, {"local2", syslog.LOG_LOCAL2}, {"local3", syslog.LOG_LOCAL3},
			{"local4", syslog.LOG_LOCAL4}, {"local5", syslog.LOG_LOCAL5}, {"local6", syslog.LOG_LOCAL6}, {"local7", syslog.LOG_LOCAL7},
		}),
		Doc: "`user`, or `local0` to `local7`.",
	},
)

func fileMode(field func(*Values) *fs.FileMode) accessor {
	return typed(field, func(mode fs.FileMode) string { return strconv.FormatUint(uint64(mode), 8) }, func(s string) (fs.FileMode, error) {
		mode, err := strconv.ParseUint(s, 8, 9)
		if err != nil {
			return 0, errors.New("argument must be an octal mode of at most 777")
		}
		return fs.FileMode(mode), nil
	})
}
