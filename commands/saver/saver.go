// Package saver writes a running store to Redis's dump.rdb: for SAVE and BGSAVE,
// by the save rules, and at a stop. The store never depends on that file.
package saver

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	rulePoll = 100 * time.Millisecond
	// restFactor is how many times as long as a save took the rules then wait.
	restFactor = 9
	// retryPause is the least that they wait after a failure.
	retryPause = 5 * time.Second
)

// ErrBusy refuses a save while another is under way.
var ErrBusy = errors.New("a save is in progress")

// Host is the server that a Saver works for.
type Host struct {
	Store    *kv.Store
	Settings *settings.Registry
	Changes  func() int64 // counts the writes since the start
	Log      func() *slog.Logger
}

// Status is what INFO and LASTSAVE tell.
type Status struct {
	LastSave     time.Time // when the last good save ended, or the server started
	Saves        int64     // that were begun
	Changes      int64     // since the moment that the last good save holds
	LastDuration time.Duration
	Ended        time.Time // of the last save, good or not; zero before the first
	Began        time.Time // of the save under way, or zero
	Keys, Total  int64     // its progress
}

// Saver runs one save at a time.
type Saver struct {
	host   Host
	failed atomic.Bool

	mu           sync.Mutex
	status       Status
	savedChanges int64
	saved        bool               // this process has written the file
	cancel       context.CancelFunc // of the save under way
	background   bool
	over         chan struct{} // closed when that has ended
	stopRules    func()        // nil before Start
}

// New returns a Saver that saves only when it is asked to, until Start.
func New(host Host) *Saver { return &Saver{host: host, status: Status{LastSave: time.Now()}} }

// Status returns the present figures.
func (s *Saver) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Changes = s.host.Changes() - s.savedChanges
	return status
}

// Failed reports whether a background save has failed, with no good save since.
func (s *Saver) Failed() bool { return s.failed.Load() }

// Save returns when the file is in place, or with ErrBusy.
func (s *Saver) Save(ctx context.Context) error {
	ctx, err := s.begin(ctx, false)
	if err != nil {
		return err
	}
	return s.run(ctx, func() {})
}

// Background begins a save, or returns ErrBusy. The channel is closed once the moment that the file will hold has passed.
func (s *Saver) Background() (<-chan struct{}, error) {
	ctx, err := s.begin(context.Background(), true)
	if err != nil {
		return nil, err
	}
	taken := make(chan struct{})
	go func() { _ = s.run(ctx, func() { close(taken) }) }() // It logs its error.
	return taken, nil
}

// CancelBackground has a background save end soon, and leave the file as it was.
func (s *Saver) CancelBackground() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil && s.background {
		s.cancel()
	}
}

// Interrupt ends the save under way, if there is one, and waits for that.
func (s *Saver) Interrupt() {
	s.mu.Lock()
	cancel, over := s.cancel, s.over
	s.mu.Unlock()
	if cancel != nil {
		cancel()
		<-over
	}
}

func (s *Saver) begin(ctx context.Context, background bool) (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		return nil, ErrBusy
	}
	ctx, s.cancel = context.WithCancel(ctx)
	s.over, s.background, s.status.Began = make(chan struct{}), background, time.Now()
	s.status.Saves++
	return ctx, nil
}

func (s *Saver) run(ctx context.Context, taken func()) error {
	conf, changes := s.host.Settings.Values(), s.host.Changes()
	snapshot, err := s.host.Store.Snapshot(ctx)
	taken()
	if err == nil {
		err = s.write(ctx, conf, snapshot)
		snapshot.Close()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	now, log := time.Now(), s.host.Log().With("file", conf.RDBName)
	took := now.Sub(s.status.Began)
	switch {
	case err == nil:
		log.Info("saved the dataset", "keys", s.status.Keys, "after", took.Round(time.Millisecond))
		s.status.LastSave, s.savedChanges, s.saved = now, changes, true
		s.failed.Store(false)
	case ctx.Err() != nil:
		log.Info("gave up a save")
	default:
		log.Error("cannot save the dataset; the store and the last saved file are unharmed", "error", err)
		s.failed.Store(s.background || s.Failed())
	}
	s.status.LastDuration, s.status.Ended = took, now
	s.status.Began, s.status.Keys, s.status.Total = time.Time{}, 0, 0
	s.cancel()
	s.cancel = nil
	close(s.over)
	return err
}

// Start follows the save rules from now on. The dataset must have been loaded.
func (s *Saver) Start() {
	removeDraft(s.host.Settings.Values().Dir)
	stop, stopped := make(chan struct{}), make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopRules = func() {
		close(stop)
		<-stopped
	}
	go func() {
		defer close(stopped)
		for ticks := time.Tick(rulePoll); ; {
			select {
			case <-stop:
				return
			case now := <-ticks:
				if rules := s.host.Settings.Values().SaveRules; len(rules) > 0 && s.Status().due(rules, now, s.Failed()) {
					_, _ = s.Background() // Another may have begun just now.
				}
			}
		}
	}()
}

func (s Status) due(rules []settings.SaveRule, now time.Time, failed bool) bool {
	rest := restFactor * s.LastDuration
	if failed {
		rest = max(rest, retryPause)
	}
	return s.Began.IsZero() && now.Sub(s.Ended) >= rest && slices.ContainsFunc(rules, func(rule settings.SaveRule) bool {
		return s.Changes >= rule.Changes && now.Sub(s.LastSave) >= time.Duration(rule.Seconds)*time.Second
	})
}

// Stop ends all saving. With save set it first brings the file up to date, unless
// Start was never called: then the dataset was not loaded, and must not replace the file.
func (s *Saver) Stop(save bool) error {
	s.mu.Lock()
	stopRules := s.stopRules
	s.mu.Unlock()
	if stopRules != nil {
		stopRules()
	}
	s.Interrupt()
	if changes := s.Status().Changes; !save || stopRules == nil || s.saved && changes == 0 {
		return nil
	}
	return s.Save(context.Background())
}
