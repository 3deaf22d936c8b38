// Package progress shows how far a long job has come: a bar with its rate and
// the time left on a terminal, and a plain line now and then anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Unit is what a bar counts.
type Unit string

// The units. Any other plural noun serves too.
const (
	Bytes Unit = "bytes"
	Keys  Unit = "keys"
)

const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 5 * time.Second
)

// Bar is the progress of one job. Its methods may be called from any goroutine,
// and counting costs one atomic operation.
type Bar struct {
	out         io.Writer
	label       string
	unit        Unit
	began       time.Time
	done, total atomic.Int64

	mu       sync.Mutex
	drawn    *progressbar.ProgressBar // nil unless out is a terminal
	timer    *time.Timer
	finished bool
}

// Start shows a job on out until Finish. A total of 0 is unknown.
func Start(out io.Writer, label string, unit Unit, total int64) *Bar {
	b := &Bar{out: out, label: label, unit: unit, began: time.Now()}
	b.total.Store(total)
	b.mu.Lock()
	defer b.mu.Unlock()
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		b.drawn = b.newDrawing()
		b.timer = time.AfterFunc(0, b.show)
	} else {
		b.timer = time.AfterFunc(lineInterval, b.show)
	}
	return b
}

// limit returns the total as the drawing takes it. It stays ahead of the count,
// since a drawing that reaches its limit ends.
func (b *Bar) limit(done int64) int64 {
	if total := b.total.Load(); total > 0 {
		return max(total, done+1)
	}
	return -1
}

func (b *Bar) newDrawing() *progressbar.ProgressBar {
	options := []progressbar.Option{
		progressbar.OptionSetWriter(b.out), progressbar.OptionSetDescription(b.label),
		progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(true),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionShowBytes(b.unit == Bytes),
	}
	if b.unit != Bytes {
		options = append(options, progressbar.OptionShowIts(), progressbar.OptionSetItsString(string(b.unit)))
	}
	return progressbar.NewOptions64(b.limit(0), options...)
}

// Add counts n more as done.
func (b *Bar) Add(n int64) { b.done.Add(n) }

// Set says how much is done.
func (b *Bar) Set(done int64) { b.done.Store(done) }

// SetTotal says how much there is to do.
func (b *Bar) SetTotal(total int64) { b.total.Store(total) }

// Done returns how much is done.
func (b *Bar) Done() int64 { return b.done.Load() }

// Write counts the bytes of p, for io.TeeReader and io.MultiWriter.
func (b *Bar) Write(p []byte) (int, error) {
	b.Add(int64(len(p)))
	return len(p), nil
}

// Printf prints a line without garbling the bar.
func (b *Bar) Printf(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	_, _ = fmt.Fprintf(b.out, format+"\n", args...) // A job does not fail for want of a display.
}

// Finish takes the bar away, and returns how long the job took. It may be called again.
func (b *Bar) Finish() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	b.finished = true
	b.timer.Stop()
	return time.Since(b.began)
}

func (b *Bar) erase() {
	if b.drawn != nil && !b.finished {
		_ = b.drawn.Clear()
	}
}

func (b *Bar) show() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.finished:
	case b.drawn == nil:
		_, _ = fmt.Fprintln(b.out, b.line(time.Since(b.began)))
		b.timer.Reset(lineInterval)
	default:
		done := b.Done()
		if limit := b.limit(done); limit != b.drawn.GetMax64() {
			b.drawn.ChangeMax64(limit)
		}
		_ = b.drawn.Set64(done)
		b.timer.Reset(barInterval)
	}
}

func (b *Bar) line(elapsed time.Duration) string {
	done, total := b.Done(), b.total.Load()
	perSecond := float64(done) / elapsed.Seconds()
	rate := b.unit.amount(int64(perSecond)) + "/s"
	if total < done || done == 0 {
		return fmt.Sprintf("%s: %s, %s", b.label, b.unit.amount(done), rate)
	}
	left := time.Duration(float64(total-done)/perSecond) * time.Second
	return fmt.Sprintf("%s: %s of %s (%d%%), %s, %v left", b.label, b.unit.amount(done), b.unit.amount(total), done*100/total, rate, left)
}

func (u Unit) amount(n int64) string {
	if u == Bytes {
		return Size(n)
	}
	return fmt.Sprintf("%d %s", n, u)
}

// Size spells a number of bytes for people, as in "1.5 GB".
func Size(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, prefixes := float64(bytes)/1000, "kMGTPE"
	for size >= 999.95 {
		size, prefixes = size/1000, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, prefixes[0])
}

// Elapsed rounds a job's duration for its summary.
func Elapsed(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(100 * time.Millisecond)
}
