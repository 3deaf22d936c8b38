package ship

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/kv/journal"
)

// ErrCannotContinue means that the store's journal does not go on from the position asked for.
var ErrCannotContinue = kv.ErrCannotContinue

// Position is a point in a store's history.
type Position struct {
	ID     string
	Offset int64
}

// Status describes a store at one moment. The journal up to Offset holds every
// write that was acknowledged by TimeMs.
type Status struct {
	Position
	TimeMs     int64
	Databases  int
	TableBytes int64
}

// Listing is the files of a store's tables at one cut of its journal.
type Listing struct {
	Format int
	Origin kv.Origin
	TimeMs int64  // no earlier than the cut
	Files  []File `json:"-"`
}

// Sink takes a store's journal.
type Sink interface {
	// Begin comes first. The pieces belong to the status's history, and go at least as far as its offset.
	Begin(Status) error
	// Piece must not keep the piece's data.
	Piece(kv.Piece) error
}

// Source is a store that can be copied, in this process or behind a connection.
// One goroutine at a time may use it. After an error other than ErrCannotContinue, close it.
type Source interface {
	// Tables makes a cut. Its files, and the journal from there, are kept until Release or the next Tables.
	Tables() (Listing, error)
	// Sums returns the SHA-256 of some of the cut's files, in hexadecimal.
	Sums(files []File) ([]string, error)
	// Files copies some of the cut's files.
	Files(files []File, create CreateFunc) error
	// Release lets go of the cut.
	Release() error
	// Journal sends the journal from a position to its end, and whatever is added for as long as
	// linger. It stops between transactions, and the status says where. Going on from there is cheap.
	Journal(from Position, linger time.Duration, sink Sink) (Status, error)
	// Keep asks the store to keep its journal from an offset, for a follower of that name.
	Keep(name string, offset int64, ttl time.Duration) error
	Close() error
}

// Local is a Source in this process.
type Local struct {
	ctx      context.Context
	store    *kv.Store
	shipment *kv.Shipment
	follower *kv.Follower
	followed Position // where the follower is

	// Evict, if set, is called from any goroutine when the store needs the source to be closed.
	Evict                            func()
	unwatchShipment, unwatchFollower func() bool
}

func (l *Local) watch(ctx context.Context) (unwatch func() bool) {
	return context.AfterFunc(ctx, func() {
		if l.Evict != nil {
			l.Evict()
		}
	})
}

// NewLocal returns a source whose work ends with ctx. Closing it leaves the store open.
func NewLocal(ctx context.Context, store *kv.Store) *Local { return &Local{ctx: ctx, store: store} }

var errNoCut = errors.New("no tables have been listed")

// Tables implements Source.
func (l *Local) Tables() (_ Listing, err error) {
	if err := l.Release(); err != nil {
		return Listing{}, err
	}
	if l.shipment, err = l.store.Ship(l.ctx); err != nil {
		return Listing{}, err
	}
	l.unwatchShipment = l.watch(l.shipment.Context())
	return Listing{l.shipment.Format, l.shipment.Origin, l.store.Now(), filesOf(l.shipment)}, nil
}

// Sums implements Source.
func (l *Local) Sums(files []File) ([]string, error) {
	if l.shipment == nil {
		return nil, errNoCut
	}
	sums, buf := make([]string, len(files)), make([]byte, chunkBytes)
	for i, file := range files {
		hash := sha256.New()
		if err := readFile(l.shipment, file, buf, writeTo(hash)); err != nil {
			return nil, err
		}
		sums[i] = hex.EncodeToString(hash.Sum(nil))
	}
	return sums, nil
}

// Files implements Source.
func (l *Local) Files(files []File, create CreateFunc) error {
	if l.shipment == nil {
		return errNoCut
	}
	buf := make([]byte, chunkBytes)
	for _, file := range files {
		out, err := create(file.Name)
		if err != nil {
			return err
		}
		if err := errors.Join(readFile(l.shipment, file, buf, writeTo(out)), out.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Release implements Source.
func (l *Local) Release() error {
	if l.shipment != nil {
		l.unwatchShipment()
		l.shipment.Close()
		l.shipment = nil
	}
	return nil
}

// Keep implements Source.
func (l *Local) Keep(name string, offset int64, ttl time.Duration) error {
	l.store.KeepJournal(name, offset, ttl)
	return nil
}

// Close implements Source.
func (l *Local) Close() error {
	l.unfollow()
	return l.Release()
}

func (l *Local) unfollow() {
	if l.follower != nil {
		l.unwatchFollower()
		l.follower.Close()
		l.follower = nil
	}
}

func (l *Local) status() Status {
	// The clock comes first, so that the offset covers all that was written by then.
	now := l.store.Now()
	status := Status{Position: Position{l.store.Lineage().ID, l.store.Offset()}, TimeMs: now}
	status.Databases, status.TableBytes = l.store.Databases(), l.store.Stats().DiskBytes
	l.store.Settle()
	return status
}

var errNewHistory = errors.New("the store's history changed while its journal was being read")

// Journal implements Source.
func (l *Local) Journal(from Position, linger time.Duration, sink Sink) (_ Status, err error) {
	defer func() {
		if err != nil {
			l.unfollow()
		}
	}()
	if l.follower == nil || l.followed != from || from.ID != l.store.Lineage().ID {
		l.unfollow()
		if l.follower, err = l.store.Follow(from.ID, from.Offset); err != nil {
			return Status{}, err
		}
		l.unwatchFollower = l.watch(l.follower.Context())
	}
	// A new id ends the follower, so all of its pieces belong to this one.
	status := l.status()
	if err := context.Cause(l.follower.Context()); err != nil {
		return Status{}, err
	}
	l.followed = Position{status.ID, from.Offset}
	if err := sink.Begin(status); err != nil {
		return Status{}, err
	}
	whole := true
	if linger > 0 {
		ctx, cancel := context.WithTimeout(l.ctx, linger)
		defer cancel()
		for ctx.Err() == nil {
			if err := l.forward(ctx, sink, &whole); err != nil && !errors.Is(err, context.DeadlineExceeded) {
				return Status{}, err
			}
		}
		status = l.status()
	}
	for status.ID == l.followed.ID && (!whole || l.followed.Offset < status.Offset) {
		if err := l.forward(l.ctx, sink, &whole); err != nil {
			return Status{}, err
		}
	}
	if status.ID != l.followed.ID {
		return Status{}, errNewHistory
	}
	status.Position = l.followed
	return status, nil
}

// forward passes on the next piece, and notes whether it ends between transactions.
func (l *Local) forward(ctx context.Context, sink Sink, whole *bool) error {
	piece, err := l.follower.Next(ctx)
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
		err = errors.Join(ErrCannotContinue, err) // The tables do not depend on it.
	}
	if err != nil {
		return fmt.Errorf("reading the journal: %w", err)
	}
	l.followed.Offset, *whole = piece.Offset+int64(len(piece.Data)), piece.Whole
	return sink.Piece(piece)
}
