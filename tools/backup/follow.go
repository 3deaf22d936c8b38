package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/cairndb/cairn/commands/ship"
)

const (
	// round is how long the journal is gathered before it is synced, and other writers get a turn.
	round = 250 * time.Millisecond
	// keepEvery is how often the server is told how far the repository has come.
	keepEvery = 5 * time.Second
	// stopGrace is how long the last round may take.
	stopGrace = 3 * time.Second

	// followChainBytes stands in for defaultMinChainBytes, so that a small, busy store does not get a base every minute.
	followChainBytes = 1 << 30

	minRetryPause = 100 * time.Millisecond
	maxRetryPause = 2 * time.Second
)

// Follow takes a backup, and then adds the journal as it grows, until ctx ends. It tells taken of
// that backup, and of each that it takes for a new base. Once it has the first, it outlasts any
// failure but the repository's.
func Follow(ctx context.Context, dial func(context.Context) (ship.Source, error), opts Options, taken func(Result)) error {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()

	source, err := dial(work)
	if err != nil {
		return err
	}
	w, err := startFollowing(work, opts)
	if err != nil {
		return errors.Join(err, source.Close())
	}
	defer w.stop()
	w.source = source
	result, err := w.backUp(time.Now().Add(opts.Wait))
	if err != nil {
		return err
	}
	taken(result)

	for pause, lastFailure := minRetryPause, ""; ; {
		stopping := ctx.Err() != nil
		if err = nil; w.source == nil {
			w.source, err = dial(work)
		}
		if err == nil {
			err = w.round(stopping, taken)
		}
		switch {
		case isRepositoryError(err):
			return err
		case stopping:
			return nil
		case err == nil && lastFailure != "":
			w.notice("following again")
			pause, lastFailure = minRetryPause, ""
		case err != nil:
			if err.Error() != lastFailure {
				lastFailure = err.Error()
				w.notice("not following, and trying again: " + lastFailure)
			}
			w.hangUp()
			_ = sleep(ctx, pause) // The next turn sees that it is to stop.
			pause = min(2*pause, maxRetryPause)
		}
	}
}

// follower is a writer that stays.
type follower struct {
	*writer
	unlock func()
	keptAt time.Time
}

func startFollowing(ctx context.Context, opts Options) (*follower, error) {
	opts.minChainBytes = followChainBytes
	w, err := newWriter(ctx, opts)
	if err != nil {
		return nil, err
	}
	unlock, err := w.repo.lock(ctx, followLock, time.Now())
	return &follower{writer: w, unlock: unlock}, err
}

func (f *follower) round(last bool, taken func(Result)) error {
	return f.locked(time.Time{}, func() (err error) {
		linger, result := round, Result{Reason: "the repository had none"}
		if last {
			linger = 0
		}
		f.appender.addedBytes = 0
		if f.catalog.last() != nil {
			result.Reason, err = f.extendLast(linger, nil)
		}
		switch {
		case err != nil:
		case result.Reason != "":
			if last {
				break
			}
			if err = f.record(&result); err == nil {
				taken(result)
			}
		case last || time.Since(f.keptAt) > keepEvery:
			f.keptAt, err = time.Now(), f.keep()
		}
		return err
	})
}

func (f *follower) hangUp() {
	if f.source != nil {
		_ = f.source.Close() // It has nothing left to say.
	}
	f.source = nil
}

func (f *follower) stop() {
	f.hangUp()
	f.appender.close()
	f.unlock()
}

func isRepositoryError(err error) bool {
	_, path := errors.AsType[*fs.PathError](err)
	_, link := errors.AsType[*os.LinkError](err)
	_, damage := errors.AsType[*DamageError](err)
	return path || link || damage || errors.Is(err, ErrNewer)
}
