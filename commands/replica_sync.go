package commands

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/replica"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/kv"
)

const (
	// stagedStoreBytes is the budget of the store that a full sync fills, which takes whole tables.
	stagedStoreBytes = 8 << 20
	minLoadBytes     = 12 << 20
	payloadReadBytes = 256 << 10
)

// fullSync builds the primary's data in a stage while the old data is served, and then swaps them.
func (l *primaryLink) fullSync(ctx context.Context, conn *replica.Conn, start replica.Position) error {
	srv, began := l.server, time.Now()
	srv.Log.Info("starting a full sync", "primary", l.addr, "id", start.ID, "offset", start.Offset)
	payload, err := conn.Payload()
	if err != nil {
		return err
	}
	l.edit(func(s *linkStatus) { s.payload = payload })
	stage, err := srv.store.Folder().NewStage()
	defer func() { _ = stage.Discard() }() // What stays is removed at the next start.
	if err == nil {
		err = srv.fillStage(ctx, stage, payload, kv.Origin{ID: start.ID, Offset: start.Offset})
	}
	srv.replica.inputBytes.Add(payload.Progress())
	if cause := context.Cause(ctx); cause == errLinkNoRoom {
		err = fmt.Errorf("%w; a full sync needs room for the old data and the new", cause)
	} else if cause = cmp.Or(cause, payload.Failure()); cause != nil {
		return fmt.Errorf("the full sync was cut short: %w", cause)
	}
	if err == nil {
		for err = srv.Adopt(stage); srv.outlastScript(err); {
			err = srv.Adopt(stage)
		}
	}
	if err != nil {
		return haltError{fmt.Errorf("cannot load the primary's data: %w", err)}
	}
	srv.Log.Info("the full sync is done", "primary", l.addr, "tables", payload.Tables, "bytes", payload.Progress(), "after", time.Since(began).Round(time.Millisecond))
	return nil
}

// fillStage leaves the stage sealed.
func (srv *Server) fillStage(ctx context.Context, stage *kv.Stage, payload *replica.Payload, origin kv.Origin) error {
	memory, giveBack := srv.store.Lend()
	defer giveBack()
	if payload.Tables {
		cut, err := ship.Read(payload, stage)
		if err != nil {
			return err
		} else if origin.Selected = cut.Selected; cut.Offset != origin.Offset {
			return fmt.Errorf("the tables end at offset %d, but the stream starts at %d", cut.Offset, origin.Offset)
		}
	}
	staged, err := stage.Open(kv.Options{Databases: srv.store.Databases(), Slotted: srv.store.Slotted(), MemoryBytes: stagedStoreBytes, Logger: srv.Log})
	if err != nil {
		return err
	}
	if !payload.Tables {
		origin.Selected, err = loadPayload(ctx, staged, payload, max(memory, minLoadBytes))
	}
	if err == nil {
		_, err = NewReplayer(staged, nil) // A library that does not compile would keep the server from starting.
	}
	if err != nil {
		staged.Abandon()
		return err
	}
	return staged.Seal(origin)
}

// loadPayload loads an RDB, and returns the database that the stream has selected.
func loadPayload(ctx context.Context, staged *kv.Store, payload *replica.Payload, memory int64) (selected int, err error) {
	// Lapsed keys wait for the primary's word, which may be a PERSIST.
	loaded, err := dataset.Load(ctx, staged, bufio.NewReaderSize(payload, payloadReadBytes), dataset.LoadOptions{MemoryBytes: memory, KeepLapsed: true})
	if err != nil {
		return 0, err
	}
	selected, err = strconv.Atoi(cmp.Or(loaded.Aux["repl-stream-db"], "0"))
	return max(selected, 0), errors.Join(err, payload.Finish())
}
