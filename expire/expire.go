// Package expire removes keys and hash fields whose deadline has passed, whether or not anyone asks
// for them.
//
// Opening a key in a transaction is what expires it, and journals that. The sweeper only finds the
// keys that are due and opens them. So a late sweep never revives a value, and a key that was
// rewritten meanwhile is left alone.
package expire

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/kv"
)

const (
	period       = 200 * time.Millisecond
	maxBatchKeys = 4096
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
		tx := store.NewTx(nil)
		tx.SetTouch(false)
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
				// The store logs its own failures, and offers the keys again.
				_ = sweep(tx, s.running)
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
func Sweep(store *kv.Store) error { return sweep(store.NewTx(nil), func() bool { return true }) }

func sweep(tx *kv.Tx, running func() bool) error {
	store := tx.Store()
	for more := true; more && running(); {
		due, rest, err := store.Due(maxBatchKeys)
		for _, key := range due {
			tx.Select(key.DB)
			tx.Declare(key.Name)
			err = cmp.Or(err, tx.Run(kv.Write, nil, func() error {
				tx.Key(key.Name)
				return nil
			}))
		}
		if len(due) > 0 {
			store.Settle()
		}
		if err != nil {
			return err
		}
		more = rest
	}
	return nil
}
