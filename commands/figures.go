package commands

import (
	"strings"
	"time"

	"github.com/cairndb/cairn/commands/latency"
)

// Figures is what INFO shows, for a program to read.
type Figures struct {
	Fields    map[string]string // of the sections that are shown by default
	Commands  []CommandFigures  // of those that have been called or refused, in order of name
	Errors    map[string]int64  // by code
	Databases []DatabaseFigures // of those that have keys
}

// CommandFigures is one command's counters.
type CommandFigures struct {
	Name                    string
	Calls, Rejected, Failed int64
	Time                    time.Duration
	Durations               *latency.Distribution // empty without latency-tracking
}

// DatabaseFigures is the size of one database.
type DatabaseFigures struct {
	Number         int
	Keys, Expiring int64
	Subexpiring    int64 // negative if it is not known
	AverageTTLMs   int64
}

// Figures returns the present figures. It waits for no command.
func (srv *Server) Figures() Figures {
	f := Figures{Fields: map[string]string{}, Commands: srv.commandFigures(), Errors: srv.stats.errorCounts(), Databases: srv.databaseFigures()}
	for line := range strings.SplitSeq(srv.info(nil), "\r\n") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			f.Fields[name] = value
		}
	}
	return f
}

// Loading reports whether commands on data are refused because the data is still being imported.
func (srv *Server) Loading() bool { return srv.load.Load() != nil }

func (srv *Server) commandFigures() (all []CommandFigures) {
	for _, c := range sortedCommands() {
		if t := srv.stats.totals(c); t.calls+t.rejected > 0 {
			all = append(all, CommandFigures{c.fullName, t.calls, t.rejected, t.failed, time.Duration(t.nanos), srv.stats.durations(c)})
		}
	}
	return all
}

func (srv *Server) databaseFigures() (all []DatabaseFigures) {
	for db := range srv.store.Databases() {
		if keys, expiring := srv.store.Size(db); keys > 0 {
			all = append(all, DatabaseFigures{db, keys, expiring, srv.store.Subexpiring(db), srv.store.AverageTTLMs(db)})
		}
	}
	return all
}
