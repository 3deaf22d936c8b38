// Package expire removes keys and hash fields whose deadline has passed, whether or not anyone asks
// for them.
//
// Opening a key in a transaction is what expires it, and journals that. The sweeper only finds the
// keys that are due and opens them. So a late sweep never revives a value, and a key that was
// rewritten meanwhile is left alone.
package expire

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/kv"
)

const (
	period       = 200 * time.Millisecond
	maxBatchKeys = 8192
	shareKeys    = 32
)

// Sweeper expires keys in the background.
type Sweeper struct {
	paused atomic.Bool
	stop   chan struct{}
	done   sync.WaitGroup
}

// Start begins sweeping a store that has recovered.
func Start(store *kv.Store) *Sweeper {
	s := &Sweeper{stop: make(chan struct{})}
	s.done.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
				// The store logs its own failures, and offers the keys again.
				_ = sweep(store, s.running)
			}
		}
	})
	return s
}

func (s *Sweeper) running() bool {
	select {
	case <-s.stop:
		return false
	default:
		return !s.paused.Load()
	}
}

// SetActive pauses or resumes the sweeps. Keys still expire when they are used.
func (s *Sweeper) SetActive(active bool) { s.paused.Store(!active) }

// Stop waits for the sweeper to end. It must precede the store's Close.
func (s *Sweeper) Stop() {
	close(s.stop)
	s.done.Wait()
}

// Sweep expires everything that is due now.
func Sweep(store *kv.Store) error { return sweep(store, func() bool { return true }) }

// sweep shares each batch among goroutines. One alone would get the turns of a single client, and
// fall behind for good when there are thousands.
func sweep(store *kv.Store, running func() bool) error {
	for more := true; more && running(); {
		due, rest, err := store.Due(maxBatchKeys)
		shares := slices.Collect(slices.Chunk(due, shareKeys))
		failures := make([]error, len(shares))
		var sweepers sync.WaitGroup
		for i, share := range shares {
			sweepers.Go(func() { failures[i] = open(store.NewBackgroundTx(), share) })
		}
		if sweepers.Wait(); len(due) > 0 {
			store.Settle()
		}
		if err = cmp.Or(err, cmp.Or(failures...)); err != nil {
			return err
		}
		more = rest
	}
	return nil
}

func open(tx *kv.Tx, keys []kv.DueKey) (err error) {
	for _, key := range keys {
		tx.Select(key.DB)
		tx.Expect(key.Name, nil)
	}
	tx.ReadAhead()
	defer tx.DropAhead()
	for _, key := range keys {
		tx.Select(key.DB)
		tx.Declare(key.Name)
		err = cmp.Or(err, tx.Run(kv.Write, nil, func() error {
			tx.Key(key.Name)
			return nil
		}))
	}
	return err
}
