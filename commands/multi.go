package commands

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cairndb/cairn/kv"
)

const transactionFlags = NoScript | Loading | Stale | Fast | AllowBusy

var (
	_ = register(Spec{Name: "multi", Arity: 1, Flags: transactionFlags | unqueued, ACL: aclTransaction,
		Summary: "Queue the commands that follow, until EXEC or DISCARD.", Session: multi})
	_ = register(Spec{Name: "exec", Arity: 1, Flags: NoScript | Loading | Stale | SkipSlowlog | unqueued, ACL: aclTransaction,
		Summary:     "Run the queued commands as one.",
		Differences: "Their changes and replies are held in memory until the last has run, on top of `maxmemory`.", Session: exec})
	_ = register(Spec{Name: "discard", Arity: 1, Flags: transactionFlags | unqueued, ACL: aclTransaction,
		Summary: "Drop the queued commands.", Session: discard})
)

const errNoMulti = Error("ERR Command not allowed inside a transaction")

// queuedArgBytes is what a queued argument costs besides its bytes.
const queuedArgBytes = 24

// multiState is what a session has queued since MULTI.
type multiState struct {
	open    bool
	spoiled bool // a command was refused, so EXEC will be
	mode    kv.Mode
	bytes   int64
	slot    slotChoice // in cluster mode

	commands []queuedCommand
	args     argsStore
	keys     Args
}

type queuedCommand struct {
	*command
	arguments int // how many of multiState.args are its own
}

func multi(s *Session, _ Args, out *Reply) error {
	if s.multi.open {
		return Error("ERR MULTI calls can not be nested")
	}
	s.multi.open = true
	out.OK()
	return nil
}

func discard(s *Session, _ Args, out *Reply) error {
	if !s.multi.open {
		return Error("ERR DISCARD without MULTI")
	}
	s.endMulti()
	out.OK()
	return nil
}

// enqueue keeps a command for EXEC, and notes what it will need locked.
func (s *Session) enqueue(c *command, args Args) {
	s.out.Status("QUEUED")
	m := &s.multi
	if own := s.routing.slot; own.some {
		m.slot.add(own.n)
	}
	if m.spoiled || s.watchBroken.Load() {
		return // It is never going to run.
	}
	args = m.args.keep(args)
	m.commands = append(m.commands, queuedCommand{c, len(args)})
	for _, arg := range args {
		m.bytes += int64(len(arg)) + queuedArgBytes
	}
	s.planQueued(c, args)
}

// planQueued adds to the transaction's keys and mode what one of its commands needs.
func (s *Session) planQueued(c *command, args Args) {
	m := &s.multi
	s.keyPositions = c.Keys.appendPositions(s.keyPositions[:0], args)
	for _, i := range s.keyPositions {
		m.keys = append(m.keys, args[i])
	}
	m.mode = m.mode.With(c.modeFor(args))
	if c.Flags&mayWrite != 0 {
		m.mode = m.mode.With(kv.Write)
	}
	if c.Flags&keyless == 0 && (c.Session != nil || len(s.keyPositions) == 0) {
		m.mode |= kv.Alone
	}
}

// endMulti drops the queue and the watches.
func (s *Session) endMulti() {
	m := &s.multi
	m.args.reset()
	*m = multiState{commands: emptied(m.commands), args: m.args, keys: emptied(m.keys)}
	s.unwatchAll()
}

func errExecRefused(cause error) error {
	return Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(errorText(cause), "ERR "))
}

func exec(s *Session, _ Args, out *Reply) error {
	m := &s.multi
	if !m.open {
		return Error("ERR EXEC without MULTI")
	}
	defer s.endMulti()
	if m.spoiled {
		return Error("EXECABORT Transaction discarded because of previous errors.")
	}
	if s.routing.node != nil && !slices.ContainsFunc(m.commands, func(c queuedCommand) bool { return c.Flags&clusterOnly == 0 }) && len(m.commands) > 0 {
		return s.runQueued(out) // A change to the cluster must hold no lock, and redis-cli sends some this way.
	}
	for _, key := range s.watched {
		m.keys = append(m.keys, key.name)
	}
	if m.mode&kv.Grow != 0 && !s.tx.Replaying() && !s.server.store.Claim(m.bytes) {
		return errExecRefused(kv.ErrDiskFull)
	}
	err := s.atomically(m.mode, m.keys, func() error { return s.runQueued(out) })
	if errors.Is(err, kv.ErrDiskFull) || err == errBusyScript || err == errBusyFunction {
		return errExecRefused(err)
	}
	return cmp.Or(s.changeRoleAfterExec(), err)
}

func (s *Session) runQueued(out *Reply) error {
	if err := s.expireWatched(); err != nil {
		return err
	}
	if s.routing.node != nil {
		if err := s.checkWatchedSlots(); err != nil {
			return err
		}
	}
	if s.watchBroken.Load() {
		out.NullArray()
		return nil
	}
	s.unwatchAll()
	m := &s.multi
	out.Array(len(m.commands))
	rest := m.args.args
	for _, c := range m.commands {
		args := rest[:c.arguments:c.arguments]
		err := s.permitQueued(c.command, args)
		if err == nil {
			err = s.call(c.command, args, out)
		}
		if err != nil {
			_ = s.logStorageError(c.command, err)
			s.writeError(errorText(err))
		}
		rest = rest[c.arguments:]
	}
	return nil
}
