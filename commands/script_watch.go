package commands

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/script"
)

const (
	errBusyScript   = Error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
	errBusyFunction = Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")
	errNotBusy      = Error("NOTBUSY No scripts in execution right now.")
	errUnkillable   = Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
		"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
)

// maxStopWait is how long a stopping server lets a script run, whatever busy-reply-threshold says.
const maxStopWait = 5 * time.Second

// scriptWatch knows which script is running, and notices when it runs long.
//
// One timer serves all scripts. It is set when a script finds it idle, and when it
// fires it is set again for whichever script is running then. So a stream of short
// scripts touches it once in each busy-reply-threshold.
type scriptWatch struct {
	busy atomic.Bool // the script has passed the threshold; changed under mu

	mu            sync.Mutex
	session       *Session // nil while no script runs
	script        *script.Script
	command       Args
	began         time.Duration // since the server started
	wrote, killed bool
	timer         *time.Timer
	threshold     time.Duration // that the timer is set for; 0 while it is idle
}

// begin is called inside the script's Batch.
func (w *scriptWatch) begin(s *Session, running *script.Script, command Args) {
	threshold := time.Duration(min(s.settings.Values().BusyReplyThreshold, int64(maxThreshold/time.Millisecond))) * time.Millisecond
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session, w.script, w.command, w.began = s, running, command, time.Since(s.server.started)
	if threshold == w.threshold {
		return
	}
	if w.threshold = threshold; w.timer == nil {
		w.timer = time.AfterFunc(threshold, w.check)
	} else {
		w.timer.Reset(threshold)
	}
}

// maxThreshold keeps the threshold within a Duration.
const maxThreshold = 1_000_000 * time.Hour

// end is called inside the script's Batch. After it, nothing else touches the script's Tx.
func (w *scriptWatch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.killed {
		w.script.Resume()
	}
	if w.busy.Load() {
		w.session.tx.Readmit()
		w.busy.Store(false)
	}
	w.session, w.script, w.command, w.wrote, w.killed = nil, nil, nil, false, false
}

// elapsed needs mu and a running script.
func (w *scriptWatch) elapsed() time.Duration { return time.Since(w.session.server.started) - w.began }

// check runs when the timer fires.
func (w *scriptWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil || w.threshold == 0 || w.busy.Load() {
		w.threshold = 0
		return
	}
	if left := w.threshold - w.elapsed(); left > 0 {
		w.timer.Reset(left)
		return
	}
	w.session.server.Log.Warn("a script is running long, and other clients get BUSY", "script", w.script.Name, "after", w.threshold)
	w.threshold = 0
	w.busy.Store(true)
	w.session.tx.TurnAway(errBusy(w.script))
}

func errBusy(running *script.Script) error {
	if running.IsFunction() {
		return errBusyFunction
	}
	return errBusyScript
}

// outlastScript reports whether err is BUSY, and if so first waits for the script to end.
// It is for work that no client can be asked to send again.
func (srv *Server) outlastScript(err error) bool {
	if err != errBusyScript && err != errBusyFunction {
		return false
	}
	srv.store.AwaitReadmission()
	return true
}

// admit refuses a command while a script runs long. The store refuses those that were already waiting for it.
func (w *scriptWatch) admit(c *command, args Args) error {
	if !w.busy.Load() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.busy.Load() || c.Flags&AllowBusy != 0 && (c.Name != "shutdown" || !savesFirst(args)) {
		return nil
	}
	return errBusy(w.script)
}

// savesFirst reports whether a SHUTDOWN asks for an orderly stop, which a running script rules out.
func savesFirst(args Args) bool {
	for i := 1; i < len(args); i++ {
		if args.Is(i, "nosave") || args.Is(i, "abort") {
			return false
		}
	}
	return true
}

// startWriting makes the script unkillable, and reports whether it has not been killed already.
func (w *scriptWatch) startWriting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wrote = !w.killed
	return w.wrote
}

// kill stops a script that runs long, if it is of the given kind and has not written.
func (w *scriptWatch) kill(function bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.busy.Load():
		return errNotBusy
	case w.wrote:
		return errUnkillable
	case w.script.IsFunction() != function:
		return errBusy(w.script)
	}
	w.killed = true
	w.script.Kill()
	return nil
}

// writeFunction describes the function that runs long, if there is one.
func (w *scriptWatch) writeFunction(out *Reply) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.busy.Load():
		out.Null()
		return nil
	case !w.script.IsFunction():
		return errBusyScript
	}
	out.Map(3)
	writeTextField(out, "name", w.script.Name)
	out.BulkString("command")
	out.Array(len(w.command))
	for _, arg := range w.command {
		out.Bulk(arg)
	}
	writeIntField(out, "duration_ms", w.elapsed().Milliseconds())
	return nil
}

// HeldByScript reports whether a script has run too long for a stopping server to wait for it.
// None of its writes is in the journal, so the process may exit, provided that it takes no checkpoint.
func (srv *Server) HeldByScript() bool {
	w := &srv.scripting.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.session != nil && (w.busy.Load() || w.elapsed() > maxStopWait)
}
