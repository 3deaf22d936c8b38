package commands

import (
	"context"

	"github.com/cairndb/cairn/commands/ship"
)

var _ = register(Spec{Name: "ship", Arity: 3, Flags: Admin | NoScript | NoMulti | SkipSlowlog,
	Summary:     "Send table files and the journal to `cairn backup`.",
	Differences: "It is Cairn's own. Like SYNC, it reveals every key, whatever the user's key patterns.", Session: shipCommand})

// shipping is what a session that has called SHIP holds of the store.
type shipping struct {
	source *ship.Local
	cancel context.CancelFunc
}

func shipCommand(s *Session, args Args, out *Reply) error {
	if !args.Is(1, ship.Protocol) || s.link == nil || s.muted {
		return Error("ERR SHIP serves only 'cairn backup' of a release with the protocol " + ship.Protocol)
	}
	request, err := ship.ParseRequest(args[2])
	if err != nil {
		return errSyntax
	}
	if s.shipping == nil {
		s.startShipping()
	}
	out.OK()
	if s.flush() != nil || s.shipping.source.Serve(linkWriter{s}, request) != nil {
		s.closing = true
	}
	return nil
}

func (s *Session) startShipping() {
	ctx, cancel := context.WithCancel(context.Background())
	s.shipping = &shipping{ship.NewLocal(ctx, s.server.store), cancel}
	s.shipping.source.Evict = s.link.Close
	go func() {
		defer cancel()
		select {
		case <-s.server.shutdown:
		case <-ctx.Done():
		}
	}()
}

func (s *Session) stopShipping() {
	if s.shipping == nil {
		return
	}
	if err := s.shipping.source.Close(); err != nil {
		s.server.Log.Warn("cannot let go of a backup's files", "error", err)
	}
	s.shipping.cancel()
	s.shipping = nil
}

// linkWriter sends bytes to a session's client, after the replies that it has flushed.
type linkWriter struct{ *Session }

func (w linkWriter) Write(p []byte) (int, error) {
	w.outputBytes += int64(len(p))
	w.stats.outputBytes.Add(int64(len(p)))
	return len(p), w.link.Send(p)
}
