package commands

import (
	"fmt"
	"sync/atomic"
	"time"
)

const errLoading = Error("LOADING Redis is loading the dataset in memory")

// Load is a load of the dataset that clients must wait for.
type Load struct {
	server *Server
	began  time.Time
	total  int64
	done   atomic.Int64
}

// BeginLoading has commands that need the dataset answer LOADING until End.
// A total of 0 bytes is unknown.
func (srv *Server) BeginLoading(totalBytes int64) *Load {
	load := &Load{server: srv, began: time.Now(), total: totalBytes}
	srv.load.Store(load)
	return load
}

// Add counts bytes as loaded, for INFO.
func (l *Load) Add(bytes int64) { l.done.Add(bytes) }

// Set says how many bytes are loaded.
func (l *Load) Set(bytes int64) { l.done.Store(bytes) }

// Percent is how much is loaded.
func (l *Load) Percent() float64 {
	return 100 * float64(min(l.done.Load(), l.total)) / float64(max(l.total, 1))
}

// Count says how many keys were loaded, and how many were left out because they had expired.
func (l *Load) Count(keys, lapsed int64) {
	l.server.saving.loadedKeys.Store(keys)
	l.server.saving.lapsedKeys.Store(lapsed)
}

// End serves commands again.
func (l *Load) End() { l.server.load.CompareAndSwap(l, nil) }

func (srv *Server) admitWhileLoading(c *command) error {
	if srv.load.Load() != nil && c.Flags&Loading == 0 {
		return errLoading
	}
	return nil
}

func infoLoading(srv *Server, r *infoReport) {
	load := srv.load.Load()
	if load == nil {
		r.number("loading", 0)
		return
	}
	done, secondsLeft := load.done.Load(), int64(1)
	if done > 0 && load.total > done {
		secondsLeft = int64(time.Since(load.began).Seconds() * float64(load.total-done) / float64(done))
	}
	r.number("loading", 1)
	r.number("loading_start_time", load.began.Unix())
	r.number("loading_total_bytes", load.total)
	r.number("loading_loaded_bytes", done)
	r.text("loading_loaded_perc", fmt.Sprintf("%.2f", load.Percent()))
	r.number("loading_eta_seconds", secondsLeft)
}
