package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrBusy reports that another process has held the repository for too long.
var ErrBusy = errors.New("the repository is busy")

// lock is one of a repository's locks. The system lets go of it when its process ends.
type lock struct {
	name   string
	mode   int
	holder string // who is in the way
}

var (
	// Writers pass the queue on their way to writeLock. Whoever waits for that holds
	// the queue, so --follow cannot take the lock straight back.
	queueLock = lock{"queue", unix.LOCK_EX, "another backup or prune is writing to it"}
	writeLock = lock{"write", unix.LOCK_EX, queueLock.holder}
	// Readers share a lock that only removal needs for itself.
	readLock   = lock{"read", unix.LOCK_SH, "it is being pruned"}
	removeLock = lock{"read", unix.LOCK_EX, "a restore or verify is reading it"}
	followLock = lock{"follow", unix.LOCK_EX, "another backup --follow is running on it"}
)

const lockPoll = 10 * time.Millisecond

// lock takes a lock before a deadline. The zero time is none.
func (r repository) lock(ctx context.Context, l lock, deadline time.Time) (unlock func(), err error) {
	path := r.path(locksDir, l.name)
	_ = os.Mkdir(r.path(locksDir), 0o700) // A copy of the repository may have left it out.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil && l.mode == unix.LOCK_SH {
		// The repository may be read-only, and then the file is missing only if nobody prunes it.
		if file, err = os.Open(path); errors.Is(err, fs.ErrNotExist) {
			return func() {}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() } // Nothing was written to it.
	for err == nil {
		switch err = unix.Flock(int(file.Fd()), l.mode|unix.LOCK_NB); {
		case err == nil:
			return unlock, nil
		case err != unix.EWOULDBLOCK && err != unix.EINTR:
			err = &fs.PathError{Op: "lock", Path: path, Err: err}
		case !deadline.IsZero() && time.Now().After(deadline):
			err = fmt.Errorf("%s: %w: %s", r, ErrBusy, l.holder)
		default:
			err = sleep(ctx, lockPoll)
		}
	}
	unlock()
	return nil, err
}

func (r repository) lockWriters(ctx context.Context, deadline time.Time) (unlock func(), err error) {
	leaveQueue, err := r.lock(ctx, queueLock, deadline)
	if err != nil {
		return nil, err
	}
	defer leaveQueue()
	return r.lock(ctx, writeLock, deadline)
}

// read returns the catalog. Nothing that it names is removed until unlock.
func (r repository) read(ctx context.Context) (c *catalog, unlock func(), err error) {
	// No lock is made in a folder that is something else.
	if _, err := r.load(); err != nil {
		return nil, nil, err
	}
	if unlock, err = r.lock(ctx, readLock, time.Time{}); err != nil {
		return nil, nil, err
	}
	if c, err = r.load(); err != nil {
		unlock()
	}
	return c, unlock, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
