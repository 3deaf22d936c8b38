package settings

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"log/syslog"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Process is the settings about how the server fits into the system.
type Process struct {
	Daemonize  bool
	Supervised Supervisor
	PIDFile    string

	OnInterrupt, OnTerminate Stop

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

// String returns the name by which the setting supervised knows it.
func (s Supervisor) String() string { return [...]string{"no", "systemd", "upstart", "auto"}[s] }

// Manager returns the service manager that Supervised allows and that is really there.
func (p *Process) Manager() Supervisor {
	asked := func(s Supervisor) bool { return p.Supervised == s || p.Supervised == AnySupervisor }
	switch {
	case asked(Upstart) && os.Getenv("UPSTART_JOB") != "":
		return Upstart
	case asked(Systemd) && os.Getenv("NOTIFY_SOCKET") != "":
		return Systemd
	}
	return NoSupervisor
}

// Stop is the options of SHUTDOWN that a signal stands for.
type Stop uint8

// The options, in the order of stopWords.
const (
	StopSave Stop = 1 << iota
	StopNoSave
	StopNow
)

var stopWords = []string{"save", "nosave", "now", "force"}

func (s Stop) String() string {
	var words []string
	for bit, word := range stopWords {
		if s&(1<<bit) != 0 {
			words = append(words, word)
		}
	}
	return cmp.Or(strings.Join(words, " "), "default")
}

func parseStop(text string) (s Stop, _ error) {
	for word := range strings.SplitSeq(strings.ToLower(text), " ") {
		if bit := slices.Index(stopWords, word); bit >= 0 {
			s |= 1 << bit
		} else if word != "default" {
			return 0, errors.New("argument(s) must be one of the following: default, save, nosave, now, force")
		}
	}
	if s&StopSave != 0 && s&StopNoSave != 0 {
		return 0, errors.New("shutdown options SAVE and NOSAVE can't be used simultaneously")
	}
	return s, nil
}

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
		Name: "shutdown-on-sigterm", Default: "default", list: true,
		value: typed(func(v *Values) *Stop { return &v.Process.OnTerminate }, Stop.String, parseStop),
		Doc: "The options of SHUTDOWN that SIGTERM stands for: `save` or `nosave` for `dbfilename`, and `now` not to wait for replicas. " +
			"Every write is kept either way, so the server stops even if that save fails, as under `force`.",
	},
	Setting{
		Name: "shutdown-on-sigint", Default: "default", list: true,
		value: typed(func(v *Values) *Stop { return &v.Process.OnInterrupt }, Stop.String, parseStop),
		Doc:   "The same for SIGINT.",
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
		value: choice(func(v *Values) *string { return &v.Process.LogFormat }, spelled("legacy", "logfmt", "json")),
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
