package kv

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

const (
	// DefaultBacklogBytes is how much of the journal is kept for followers that are away.
	DefaultBacklogBytes = 256 << 20
	// minLagBytes is how far a follower may always fall behind while it is connected.
	minLagBytes = 1 << 30

	maxMarks = 256
	// A mark that has only moved on is saved this late. Until then the old one keeps more than it must.
	markSaveDelayMs = 10_000
)

var (
	// ErrCannotContinue refuses a follower whose place is in another stream, or has been trimmed away.
	ErrCannotContinue = errors.New("the journal does not hold the stream from that point")

	errTooFarBehind = errors.New("it fell further behind than the size of the dataset")
	errNoBacklog    = errors.New("the disk has no room for the journal that it still needs")
)

// Piece is some of the stream.
type Piece = journal.Piece

// Follower reads the journal as it grows, from its files. It keeps what it has yet to read from being trimmed.
type Follower struct {
	job
	ID     string // that the stream has now
	reader *journal.Reader
	at     atomic.Int64
}

// Follow starts to read the stream of id at offset. Close must follow.
func (s *Store) Follow(id string, offset int64) (*Follower, error) {
	j, err := s.startJob(context.Background())
	if err != nil {
		return nil, err
	}
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if err = ErrCannotContinue; s.includes(id, offset) && offset >= s.journal.Start() {
		err = s.share()
	}
	if err != nil {
		j.end()
		return nil, err
	}
	follower := &Follower{job: j, ID: f.ID, reader: s.journal.NewReader(offset)}
	follower.at.Store(offset)
	f.followers[follower] = struct{}{}
	return follower, nil
}

// Next returns the next piece, which holds until the next call. At the stream's end it waits.
func (f *Follower) Next(ctx context.Context) (Piece, error) {
	for !f.Ready() {
		select {
		case <-f.reader.Grown():
		case <-ctx.Done():
			return Piece{}, context.Cause(ctx)
		case <-f.ctx.Done():
			return Piece{}, context.Cause(f.ctx)
		}
	}
	if f.ctx.Err() != nil {
		return Piece{}, context.Cause(f.ctx)
	}
	piece, err := f.reader.Next()
	f.at.Store(f.reader.Offset())
	return piece, err
}

// Ready reports whether Next would return a piece without waiting.
func (f *Follower) Ready() bool { return f.reader.Ready() }

// Offset is where the next piece starts. Any goroutine may call it.
func (f *Follower) Offset() int64 { return f.at.Load() }

// Close ends the follower.
func (f *Follower) Close() {
	following := &f.store.following
	following.mu.Lock()
	delete(following.followers, f)
	following.mu.Unlock()
	f.reader.Close()
	f.end()
}

// HoldJournal returns a follower at the last checkpoint, which keeps the journal from any later one.
func (s *Store) HoldJournal() (*Follower, error) {
	s.saver.mu.Lock()
	defer s.saver.mu.Unlock()
	return s.Follow(s.Lineage().ID, s.saver.offset.Load())
}

// SetBacklog says how much of the journal may be kept for followers that are away.
func (s *Store) SetBacklog(bytes int64) {
	s.following.mu.Lock()
	defer s.following.mu.Unlock()
	s.following.backlogBytes = bytes
}

// JournalStart is the first offset that can be followed.
func (s *Store) JournalStart() int64 { return s.journal.Start() }

// KeepJournal keeps the journal from offset on, within the backlog, for a follower that may come back
// within ttl. It replaces the last call with that name, and outlasts a restart.
func (s *Store) KeepJournal(name string, offset int64, ttl time.Duration) {
	f, now := &s.following, s.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	mark := codec.Mark{Name: name[:min(len(name), 200)], Offset: offset, UntilMs: now + ttl.Milliseconds()}
	if i := slices.IndexFunc(f.Marks, func(m codec.Mark) bool { return m.Name == mark.Name }); i >= 0 {
		f.Marks[i], f.unsavedSince = mark, sooner(f.unsavedSince, now)
		return
	}
	f.Marks = append(f.Marks[max(len(f.Marks)+1-maxMarks, 0):], mark)
	s.saveMarks()
}

// saveMarks needs the lock. Without the marks a follower may have to start afresh, and no more.
func (s *Store) saveMarks() {
	if err := s.saveLineage(); err != nil {
		s.following.unsavedSince = s.Now()
		s.opts.Logger.Warn("cannot note how far replicas and backups have come", "error", err)
	}
}

// trimJournal removes the segments that neither recovery nor a follower needs.
func (s *Store) trimJournal() {
	if !s.recovered.Load() || s.opts.Offline {
		return // The marks, or the backlog's size, are not known.
	}
	f, now, end := &s.following, s.Now(), s.Offset()
	f.mu.Lock()
	defer f.mu.Unlock()
	keep := s.saver.offset.Load()
	backlog := end - s.space.backlogWithin(f.backlogBytes)
	if s.IsReplica() && !s.diskFull.Load() {
		keep = min(keep, backlog) // For the other replicas, should this one be promoted.
	}
	f.Marks = slices.DeleteFunc(f.Marks, func(m codec.Mark) bool { return m.UntilMs < now })
	for _, m := range f.Marks {
		keep = min(keep, max(m.Offset, backlog))
	}
	for follower := range f.followers {
		lag := end - follower.Offset()
		if lag > max(f.backlogBytes, minLagBytes) && lag > int64(s.db.Metrics().DiskSpaceUsage()) {
			follower.cancel(errTooFarBehind)
		}
		if follower.ctx.Err() == nil {
			keep = min(keep, follower.Offset())
		}
	}
	if s.space.quiet() && keep == end {
		if err := s.journal.Roll(end); err != nil {
			s.opts.Logger.Warn("cannot start a journal segment", "error", err)
		}
	}
	if err := s.journal.Trim(keep); err != nil {
		s.opts.Logger.Warn("cannot remove an old journal segment", "error", err)
	}
	if f.unsavedSince != 0 && now > f.unsavedSince+markSaveDelayMs {
		s.saveMarks()
	}
}

// dropBacklog frees the journal that is kept only for followers. They will have to start afresh.
func (s *Store) dropBacklog() {
	f := &s.following
	f.mu.Lock()
	f.Marks = nil
	for follower := range f.followers {
		if follower.Offset() < s.saver.offset.Load()-segmentBytes {
			follower.cancel(errNoBacklog)
		}
	}
	f.mu.Unlock()
	s.trimJournal()
}

// Announce adds a command that changes no data to the stream, for followers: a PING or a PUBLISH.
// On a replica it does nothing.
func (s *Store) Announce(args ...[]byte) {
	var record journal.Record
	record.Add(args, nil)
	// BecomeReplica takes this lock last, so this cannot land in a primary's stream.
	s.following.mu.Lock()
	defer s.following.mu.Unlock()
	if !s.IsReplica() && s.journal.Append(journal.AnyDB, &record) {
		s.journal.Flush()
	}
}

// Announce is Store.Announce, but keeps the command in its place among a Batch's.
func (tx *Tx) Announce(args [][]byte) {
	switch {
	case !tx.batching:
		tx.store.Announce(args...)
		tx.wroteTo = tx.store.Offset()
	case !tx.store.IsReplica():
		var record journal.Record
		record.Add(args, nil)
		tx.batch.Extend(tx.db, &record)
	}
}

// LastOffset is an offset of the stream that lies past all of the transaction's writes.
func (tx *Tx) LastOffset() int64 { return min(tx.wroteTo, tx.store.Offset()) }
