package commands

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/saver"
)

const saveFlags = Admin | NoScript | noAsyncLoading

var (
	_ = register(Spec{Name: "save", Arity: 1, Flags: saveFlags | NoMulti,
		Summary:     "Write the dataset to `dbfilename`, as an RDB file.",
		Differences: "Other clients are served meanwhile. A file there that Cairn did not save is kept under another name.", Session: save})
	_ = register(Spec{Name: "bgsave", Arity: -1, Flags: saveFlags,
		Summary: "Do a SAVE in the background.", Differences: "There is no fork.", Session: bgsave})
	_ = register(Spec{Name: "lastsave", Arity: 1, Flags: Loading | Stale | Fast, ACL: aclAdmin | aclDangerous,
		Summary: "Return the Unix time of the last good save, or of the start.", Session: lastsave})
	_ = register(Spec{Name: "bgrewriteaof", Arity: 1, Flags: saveFlags,
		Summary:     "Checkpoint in the background, and trim what no replica or backup needs of the journal.",
		Differences: "It writes no AOF; `cairn export` does.", Session: bgrewriteaof})
)

const (
	errSaving     = Error("ERR Background save already in progress")
	errSaveFailed = Error("MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. " +
		"Writes are refused until a save succeeds, because stop-writes-on-bgsave-error is set. The log has the cause.")
)

// saving is the server's work on Redis's persistence commands.
type saving struct {
	*saver.Saver
	// atStop is what SHUTDOWN said about a last save. If nil, the save rules decide.
	atStop atomic.Pointer[bool]

	loadedKeys, lapsedKeys atomic.Int64 // by the last Load

	rewriter                 sync.WaitGroup
	rewriting, rewriteFailed atomic.Bool
	rewrites                 atomic.Int64
}

func (sv *saving) init(srv *Server) {
	sv.Saver = saver.New(saver.Host{
		Store: srv.store, Settings: srv.settings,
		Changes: func() int64 { return srv.stats.traffic().changes },
		Log:     func() *slog.Logger { return srv.Log },
	})
}

// StartSaving follows the save rules from now on. Call it once the dataset is loaded.
func (srv *Server) StartSaving() { srv.saving.Start() }

// StopSaving ends background saves, and makes the last one that SHUTDOWN or the rules
// ask for. Call it after the last command, and before the store is closed.
func (srv *Server) StopSaving() error {
	srv.saving.rewriter.Wait()
	wanted := len(srv.settings.Values().SaveRules) > 0
	if said := srv.saving.atStop.Load(); said != nil {
		wanted = *said
	}
	if err := srv.saving.Stop(wanted); err != nil {
		return fmt.Errorf("every write is kept, but the last save failed: %w", err)
	}
	return nil
}

// stoppedByFailedSave reports whether stop-writes-on-bgsave-error rules out writes.
func (srv *Server) stoppedByFailedSave() bool {
	return srv.saving.Failed() && srv.settings.Values().StopWritesOnSaveError && len(srv.settings.Values().SaveRules) > 0
}

// saveNow saves, and gives up if the server stops.
func (srv *Server) saveNow() error {
	ctx, cancel := srv.UntilShutdown()
	defer cancel()
	return srv.saving.Save(ctx)
}

// saveForShutdown saves while a failure can still be the reply. What is written after it is saved by StopSaving.
func (srv *Server) saveForShutdown(save, noSave, force bool) error {
	wanted := (save || !noSave && len(srv.settings.Values().SaveRules) > 0) && srv.load.Load() == nil
	if wanted {
		err := saver.ErrBusy
		for errors.Is(err, saver.ErrBusy) {
			srv.saving.Interrupt()
			err = srv.saveNow()
		}
		if wanted = err == nil; !wanted && !force {
			return Error("ERR Errors trying to SHUTDOWN. Check logs.")
		}
	}
	srv.saving.atStop.Store(&wanted)
	return nil
}

func save(s *Session, _ Args, out *Reply) error {
	switch err := s.server.saveNow(); {
	case errors.Is(err, saver.ErrBusy):
		return errSaving
	case err != nil:
		return Error("ERR cannot save: " + err.Error())
	}
	out.OK()
	return nil
}

func bgsave(s *Session, args Args, out *Reply) error {
	if len(args) > 2 || len(args) == 2 && !args.Is(1, "schedule") {
		return errSyntax
	}
	taken, err := s.server.saving.Background()
	switch {
	case err != nil:
		return errSaving
	case s.nested(): // The snapshot waits for the transaction to end.
		out.Status("Background saving scheduled")
	default:
		<-taken
		out.Status("Background saving started")
	}
	return nil
}

func lastsave(s *Session, _ Args, out *Reply) error {
	out.Int(s.server.saving.Status().LastSave.Unix())
	return nil
}

func bgrewriteaof(s *Session, _ Args, out *Reply) error {
	srv, sv := s.server, &s.server.saving
	if sv.rewriting.Swap(true) {
		return Error("ERR Background append only file rewriting already in progress")
	}
	sv.rewrites.Add(1)
	sv.rewriter.Go(func() {
		err := srv.store.Checkpoint()
		if err != nil {
			srv.Log.Error("the checkpoint for BGREWRITEAOF failed", "error", err)
		}
		sv.rewriteFailed.Store(err != nil)
		sv.rewriting.Store(false)
	})
	if s.nested() {
		out.Status("Background append only file rewriting scheduled")
	} else {
		out.Status("Background append only file rewriting started")
	}
	return nil
}

func infoSaving(srv *Server, r *infoReport) {
	sv, status := &srv.saving, srv.saving.Status()
	flag := func(name string, set bool, no, yes string) {
		if set {
			no = yes
		}
		r.text(name, no)
	}
	lastSeconds, currentSeconds := int64(-1), int64(-1)
	if !status.Ended.IsZero() {
		lastSeconds = int64(status.LastDuration / time.Second)
	}
	if !status.Began.IsZero() {
		currentSeconds = int64(time.Since(status.Began) / time.Second)
	}
	r.number("current_save_keys_processed", status.Keys)
	r.number("current_save_keys_total", status.Total)
	r.number("rdb_changes_since_last_save", status.Changes)
	flag("rdb_bgsave_in_progress", currentSeconds >= 0, "0", "1")
	r.number("rdb_last_save_time", status.LastSave.Unix())
	flag("rdb_last_bgsave_status", sv.Failed(), "ok", "err")
	r.number("rdb_last_bgsave_time_sec", lastSeconds)
	r.number("rdb_current_bgsave_time_sec", currentSeconds)
	r.number("rdb_saves", status.Saves)
	r.number("rdb_last_cow_size", 0)
	r.number("rdb_last_load_keys_expired", sv.lapsedKeys.Load())
	r.number("rdb_last_load_keys_loaded", sv.loadedKeys.Load())
	r.number("aof_enabled", 1)
	flag("aof_rewrite_in_progress", sv.rewriting.Load(), "0", "1")
	r.number("aof_rewrite_scheduled", 0)
	r.number("aof_current_size", srv.store.Stats().JournalBytes)
	flag("aof_last_bgrewrite_status", sv.rewriteFailed.Load(), "ok", "err")
	r.number("aof_rewrites", sv.rewrites.Load())
	r.text("aof_last_write_status", "ok") // A failed write of the journal stops the process.
}
