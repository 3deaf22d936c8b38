package commands

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

// Server is what the sessions on one store share.
type Server struct {
	store    *kv.Store
	settings *settings.Registry
	log      *slog.Logger
	stats    *serverStats
	lastID   atomic.Int64
}

// NewServer serves store. A nil registry stands for the default settings.
func NewServer(store *kv.Store, registry *settings.Registry) *Server {
	if registry == nil {
		registry = settings.New()
	}
	return &Server{store: store, settings: registry, log: slog.Default(), stats: newServerStats()}
}

// Recover replays the journal past the store's last checkpoint. Call it once,
// before the first session.
//
// Every journaled command succeeded once, so any error, from the store or from
// a command that this version does not know, stops the replay.
func (srv *Server) Recover() error {
	s := &Session{server: srv, settings: settings.Unlimited(), tx: srv.store.NewReplayTx(), authenticated: true}
	s.body = s.runHandler
	return srv.store.Recover(func(commands []byte) error {
		return resp.EachCommand(commands, func(args [][]byte) error {
			c, err := s.admit(args)
			if err == nil {
				err = s.execute(c, args)
			}
			s.out.Truncate(0)
			if err != nil {
				return fmt.Errorf("replaying %q: %w", excerpt(args[0], maxExcerptBytes), err)
			}
			return nil
		})
	})
}
