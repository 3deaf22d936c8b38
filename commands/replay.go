package commands

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

// ErrUnknownCommand is a Replayer's answer to a command that Cairn does not have.
var ErrUnknownCommand = errors.New("unknown command")

// Replayer runs a stream of commands that have run once before: the journal, an AOF, or a backup's.
// It expires and journals nothing, and knows no users, renamed commands or limits.
type Replayer struct{ session *Session }

// NewReplayer returns a replayer for a staged store. A nil registry stands for the default settings.
func NewReplayer(store *kv.Store, registry *settings.Registry) (*Replayer, error) {
	if registry == nil {
		registry = settings.New()
	}
	return NewServer(store, registry.Unlimited()).newReplayer()
}

func (srv *Server) newReplayer() (*Replayer, error) {
	s := &Session{server: srv, settings: srv.settings.Unlimited(), tx: srv.store.NewReplayTx(), authenticated: true}
	s.body, s.stats = s.runHandler, &srv.stats.shards[0] // A script's calls are counted.
	return &Replayer{s}, srv.scripting.restoreLibraries(s.tx.Functions())
}

// A stream holds these for its followers. They change no data.
var passingCommands = []string{"multi", "exec", "ping", "publish", "spublish", "replconf", "script"}

func isPassing(args Args) bool {
	return slices.ContainsFunc(passingCommands, func(name string) bool { return args.Is(0, name) })
}

// Do runs one command, and returns its error reply, ErrUnknownCommand or a *kv.StorageError.
// The commands of a MULTI run one by one, so the caller must know that its EXEC follows.
func (r *Replayer) Do(args Args) error {
	c, err := resolveCommand(args)
	switch {
	case err == nil && c.fullName == "script|load" && c.accepts(len(args)):
		_ = r.run(c, args) // If it does not compile, the EVALSHA that needs it fails.
		return nil
	case (err != nil || c.Flags&Write == 0) && isPassing(args):
		return nil
	case err != nil:
		return ErrUnknownCommand
	case !c.accepts(len(args)):
		return errArity(c.fullName)
	}
	return r.run(c, args)
}

func (r *Replayer) run(c *command, args Args) error {
	s := r.session
	err := s.execute(c, args, &s.out)
	if reply := s.out.Bytes(); err == nil && len(reply) > 0 && reply[0] == '-' && c.Flags&mayWrite != 0 {
		err = Error(bytes.TrimSpace(reply[1:])) // A script writes its own error.
	}
	s.out.Truncate(0)
	return err
}

// BearsOnData reports whether a command can change this server's data or what later commands do to it,
// and whether Cairn has it at all. The others in a file from elsewhere need not be run, and must not
// be: they could stop a server, write a file or open a connection.
func BearsOnData(args Args) (bears, known bool) {
	c, err := resolveCommand(args)
	if err != nil {
		return false, false
	}
	return c.mayReplicate() && c.fullName != "migrate" || c.Flags&mayWrite != 0 || c.fullName == "select" || c.fullName == "script|load", true
}

// DoAll runs whole commands in RESP, and stops at the first that fails.
func (r *Replayer) DoAll(commands []byte) error {
	return resp.EachCommand(commands, func(args [][]byte) error {
		if err := r.Do(args); err != nil {
			return fmt.Errorf("replaying %q: %w", excerpt(args[0], maxExcerptBytes), err)
		}
		return nil
	})
}

// Select picks the database for the commands that follow.
func (r *Replayer) Select(db int) { r.session.tx.Select(db) }

// Recover replays the journal past the store's last checkpoint. Call it once,
// before the first session.
//
// Every journaled command succeeded once, so any error, from the store or from
// a command that this version does not know, stops the replay.
func (srv *Server) Recover() error {
	r, err := srv.newReplayer()
	if err != nil {
		return err
	}
	if err := srv.store.Recover(r.DoAll); err != nil {
		return err
	}
	srv.store.SetDiskPolicy(srv.settings.Values().Disk)
	return nil
}

// Adopt replaces all of the data by a sealed stage's, at one moment. To watchers, blocked clients and
// client-side caches that is a change of every key.
func (srv *Server) Adopt(stage *kv.Stage) error {
	tx := srv.store.NewTx(nil)
	var stale news
	defer stale.tell(srv, nil)
	return tx.Adopt(stage, func() error {
		srv.watches.touchAll()
		srv.tracking.flushed(&stale.stale)
		for db := range srv.store.Databases() {
			srv.blocking.signalAll(nil, db, db)
		}
		srv.scripting.libraries.Flush()
		return srv.scripting.restoreLibraries(tx.Functions())
	})
}
