package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// maxFlushes is how many of a chain's latest flushes the catalog lists.
const maxFlushes = 200

// appender adds a store's journal to a chain. It appends only to a file that it made itself.
type appender struct {
	repo       repository
	addedBytes int64

	// The file stays open between calls, for as long as nobody else extends the chain.
	file      *os.File
	fileBytes int64
	fileChain string // the base's sum
	synced    int64  // the bytes that the catalog may cover

	// These last for one call of extend.
	chain   *chain
	publish func() error
	bar     *progress.Bar
	block   block
	finder  flushFinder
	at      int64
	whole   chain // as it would be if it ended at the last whole transaction
	broken  bool  // a write failed
}

// extend brings a chain up to the end of the source's journal. It calls publish
// whenever the chain has changed and is synced, also after a failure of the source.
func (a *appender) extend(c *chain, source ship.Source, linger time.Duration, bar *progress.Bar, publish func() error) error {
	if a.fileChain != c.BaseSum || a.at != c.End.Offset {
		a.close()
	}
	if a.file != nil {
		// An interrupted backup may have started a file here, which would hide the rest of this one.
		if err := os.Remove(a.repo.segmentPath(c, a.at)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	a.chain, a.whole, a.publish, a.bar, a.at, a.broken = c, *c, publish, bar, c.End.Offset, false
	a.finder = flushFinder{splitter: splitter{at: a.at}, selected: c.Selected}
	a.block.pieces = a.block.pieces[:0]

	status, err := source.Journal(c.End, linger, a)
	switch {
	case err == nil && status.Position != a.whole.End:
		err = ship.ErrGarbled
	case err == nil:
		a.whole.UntilMs = max(a.whole.UntilMs, status.TimeMs)
		err = a.commit()
	case !a.broken && a.whole.End.Offset > c.End.Offset:
		err = errors.Join(err, a.commit())
	}
	if err != nil {
		a.close()
	}
	return err
}

// Begin implements ship.Sink.
func (a *appender) Begin(status ship.Status) error {
	a.whole.End.ID, a.whole.Databases = status.ID, max(a.whole.Databases, status.Databases)
	a.whole.StoreBytes = status.TableBytes
	if a.bar != nil {
		a.bar.SetTotal(a.bar.Done() + status.Offset - a.at)
	}
	return nil
}

// Piece implements ship.Sink.
func (a *appender) Piece(p kv.Piece) (err error) {
	if p.Offset != a.at {
		return fmt.Errorf("the journal goes on at offset %d, not %d", p.Offset, a.at)
	}
	if err := a.finder.scan(p); err != nil {
		return err
	}
	defer func() { a.broken = err != nil }()
	for rest := p.Data; len(rest) > 0; {
		n := min(len(rest), maxPieceBytes)
		a.block.add(kv.Piece{Offset: a.at, TimeMs: p.TimeMs, Data: rest[:n], Whole: p.Whole && n == len(rest)})
		a.at, rest = a.at+int64(n), rest[n:]
		if len(a.block.pieces) >= blockBytes {
			if err := a.writeBlock(); err != nil {
				return err
			}
		}
	}
	if a.bar != nil {
		a.bar.Add(int64(len(p.Data)))
	}
	if !p.Whole {
		return nil
	}
	w := &a.whole
	w.End.Offset, w.Selected = a.at, a.finder.selected
	w.UntilMs = max(w.UntilMs, p.TimeMs-1) // The next piece may have the same time.
	if found := a.finder.found; len(found) > 0 {
		w.Flushes = append(w.Flushes, found...)
		w.Flushes, a.finder.found = w.Flushes[max(len(w.Flushes)-maxFlushes, 0):], nil
	}
	if a.fileBytes < segmentBytes {
		return nil
	}
	defer a.close()
	return a.commit()
}

func (a *appender) writeBlock() error {
	if len(a.block.pieces) == 0 {
		return nil
	}
	if a.file == nil {
		if err := a.startSegment(a.block.offset); err != nil {
			return err
		}
	}
	data, err := a.block.take(a.chain.salt())
	if err != nil {
		return err
	}
	n, err := a.file.Write(data)
	a.fileBytes += int64(n)
	a.addedBytes += int64(n)
	a.whole.JournalBytes += int64(n)
	return err
}

// startSegment also removes the files from there on, which the catalog does not cover.
func (a *appender) startSegment(offset int64) error {
	starts, err := a.repo.segments(a.chain)
	for _, start := range starts {
		if err == nil && start >= offset {
			err = os.Remove(a.repo.segmentPath(a.chain, start))
		}
	}
	if err != nil {
		return err
	}
	if a.file, err = createFile(a.repo.segmentPath(a.chain, offset)); err != nil {
		return err
	}
	a.fileChain = a.chain.BaseSum
	return syncDir(a.repo.chainPath(a.chain))
}

func (a *appender) commit() error {
	if err := a.writeBlock(); err != nil {
		return err
	}
	if a.synced < a.fileBytes {
		if err := a.file.Sync(); err != nil {
			return err
		}
	}
	a.synced, *a.chain = a.fileBytes, a.whole
	return a.publish()
}

func (a *appender) close() {
	if a.synced < a.fileBytes {
		_ = a.file.Truncate(a.synced) // The rest is unused, and may have filled the disk.
	}
	if a.file != nil {
		_ = a.file.Close() // All that counts of it has been synced.
	}
	a.file, a.fileBytes, a.synced = nil, 0, 0
}
