package commands

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// This file says which node serves a command. A command is routed when it arrives, which gives Redis's
// order of errors, and again under its locks, where neither MIGRATE nor a new map can come in between.

const (
	errCrossSlot       = Error("CROSSSLOT Keys in request don't hash to the same slot")
	errTryAgain        = Error("TRYAGAIN Multiple keys request during rehashing of slot")
	errSlotUnserved    = Error("CLUSTERDOWN Hash slot not served")
	errClusterDown     = Error("CLUSTERDOWN The cluster is down")
	errClusterReadOnly = Error("CLUSTERDOWN The cluster is down and only accepts read commands")
)

// routing is a session's part in cluster mode.
type routing struct {
	node             *cluster.Coordinator // nil if the session is not routed
	asking, readOnly bool

	slot      slotChoice   // of the client's command
	view      *cluster.Map // that the running EXEC or script goes by
	positions []int

	// The rest belongs to the fence.
	created     time.Duration // when the session was, by its clock
	mode        kv.Mode       // that each of its transactions starts with
	passed      bool          // the running transaction may write
	held        bool          // it must wait
	waived      bool          // waiting has been of no use
	unconfirmed bool          // a write has been let in since the last replies left
	writes      uint64        // how many have
	writing     atomic.Uint64 // the mark of the one under way, or 0

	channelsMoved atomic.Bool
}

// slotChoice is the slot that some keys share.
type slotChoice struct {
	n             slot.Slot
	some, several bool
}

func (c *slotChoice) add(n slot.Slot) {
	c.several = c.several || c.some && c.n != n
	c.n, c.some = n, true
}

// isRedirect reports whether err says that the command belongs elsewhere, or nowhere.
func isRedirect(err error) bool {
	code, _, _ := strings.Cut(errorText(err), " ")
	return slices.Contains([]string{"MOVED", "ASK", "TRYAGAIN", "CROSSSLOT", "CLUSTERDOWN"}, code)
}

// route judges a client's command when no lock is held.
func (s *Session) route(c *command, args Args) error {
	r := &s.routing
	if r.node == nil {
		return nil
	}
	if s.multi.open && c.fullName == "exec" {
		r.slot = s.multi.slot
	} else {
		r.slot = s.slotOf(c, args)
	}
	if m := r.node.Map(); r.slot.some && (r.slot.several || !m.Stable(r.slot.n)) {
		return s.locate(m, c, args, r.slot, s.existsOnceLocked)
	}
	return nil
}

func (s *Session) slotOf(c *command, args Args) (choice slotChoice) {
	if len(c.Keys) == 0 || c.Flags&PubSub != 0 && c.Name == "sunsubscribe" {
		return choice
	}
	if c.onlyKey > 0 {
		return slotChoice{n: slot.Of(args[c.onlyKey]), some: true}
	}
	s.eachKey(c, args, func(name []byte) { choice.add(slot.Of(name)) })
	return choice
}

func (s *Session) eachKey(c *command, args Args, visit func(name []byte)) {
	r := &s.routing
	r.positions = c.Keys.appendPositions(r.positions[:0], args)
	for _, i := range r.positions {
		visit(args[i])
	}
	if len(r.positions) > maxKeptKeys {
		r.positions = nil
	}
}

// anyPart reports whether test holds for a command, or for one of those that an EXEC would run.
func (s *Session) anyPart(c *command, args Args, test func(*command, Args) bool) bool {
	if c.fullName != "exec" {
		return test(c, args)
	}
	rest := s.multi.args.args
	for _, queued := range s.multi.commands {
		if test(queued.command, rest[:queued.arguments]) {
			return true
		}
		rest = rest[queued.arguments:]
	}
	return false
}

// declaresWrites reports whether a command is a write, or a script whose flags say so.
func (s *Session) declaresWrites(c *command, args Args) bool {
	return s.anyPart(c, args, func(c *command, args Args) bool {
		return c.Flags&Write != 0 ||
			c.Flags&mayWrite != 0 && s.server.scripting.flagsOf(c, args)&(script.Declared|script.NoWrites) == script.Declared
	})
}

// locate returns nil if this node serves a command with keys, and otherwise the reply. Without exists, it
// does not matter which side of a migration has them.
func (s *Session) locate(m *cluster.Map, c *command, args Args, choice slotChoice, exists func([]byte) (bool, error)) error {
	r, conf, n := &s.routing, &s.settings.Values().Cluster, choice.n
	owner := m.Owner(n)
	channels := !s.anyPart(c, args, func(c *command, _ Args) bool { return c.Flags&PubSub == 0 && len(c.Keys) > 0 }) // and no keys
	switch {
	case choice.several:
		return errCrossSlot
	case owner == nil:
		return errSlotUnserved
	case !m.Down, channels && conf.PubSubWhenDown:
	case channels, !conf.ReadsWhenDown:
		return errClusterDown
	case s.declaresWrites(c, args):
		return errClusterReadOnly
	}

	target, importing := m.Migrating[n], m.Importing[n] != nil
	switch {
	case !m.Self.IsPrimary():
		if owner != m.Self.Shard || !r.readOnly && !channels || s.declaresWrites(c, args) {
			return s.redirect("MOVED", n, owner.Primary)
		}
	case c.Name == "migrate" && (target != nil || importing):
		return nil
	case owner != m.Self.Shard && (!importing || !r.asking && c.Flags&asking == 0):
		return s.redirect("MOVED", n, owner.Primary)
	}
	if target == nil && !importing || channels || exists == nil {
		return nil
	}

	count, err := s.countKeys(c, args, exists)
	switch {
	case err != nil || count.missing == 0:
		return err
	case importing && !count.several:
		return nil
	case importing || count.present > 0:
		return errTryAgain
	}
	return s.redirect("ASK", n, target.Primary)
}

// keyCensus says how many of a command's keys are here, and whether it names more than one.
type keyCensus struct {
	present, missing int
	several          bool
}

func (s *Session) countKeys(c *command, args Args, exists func([]byte) (bool, error)) (count keyCensus, err error) {
	var first []byte
	s.anyPart(c, args, func(c *command, args Args) bool {
		if c.Flags&PubSub != 0 {
			return false
		}
		s.eachKey(c, args, func(name []byte) {
			if count.present+count.missing == 0 {
				first = name
			}
			count.several = count.several || !bytes.Equal(name, first)
			found, failure := exists(name)
			if err = cmp.Or(err, failure); found {
				count.present++
			} else {
				count.missing++
			}
		})
		return err != nil
	})
	return count, err
}

// existsOnceLocked looks for a key outside any transaction, or inside a batch that holds it.
func (s *Session) existsOnceLocked(name []byte) (found bool, err error) {
	s.tx.Declare(name)
	err = s.tx.Run(kv.Read, nil, func() error {
		found = s.tx.Peek(name).Exists()
		return nil
	})
	return found, err
}

// exists looks for a key that the running transaction or batch holds.
func (s *Session) exists(name []byte) (bool, error) {
	if s.tx.InBatch() {
		return s.existsOnceLocked(name)
	}
	return s.tx.Peek(name).Exists(), nil
}

func (s *Session) redirect(code string, n slot.Slot, to *cluster.Node) error {
	return Error(fmt.Sprintf("%s %d %s:%d", code, n, s.endpointOf(to), to.ClientPort(s.usesTLS())))
}

// confirmRoute judges the client's command again, now that its transaction has its locks. It returns
// errYield for a write that must wait. Whatever it returns, leaveRoute must follow the transaction.
func (s *Session) confirmRoute(mode kv.Mode) error {
	r := &s.routing
	writes := mode.MustWrite()
	if writes {
		r.markWrite(mode) // Ahead of the look at the map, so that whoever has replaced that sees the mark.
	}
	m := r.node.Map()
	if s.tx.InBatch() {
		r.view = m
	}
	var leaving *cluster.Shard
	closing := false
	if r.slot.some && !m.Stable(r.slot.n) {
		if err := s.locate(m, s.running, s.args, r.slot, s.exists); err != nil {
			return err
		}
		if s.running.Flags&asking != 0 && s.server.cluster.doubts.overtaken(s) {
			return errHungUp
		}
		closing, leaving = m.Closing(r.slot.n), m.Migrating[r.slot.n]
	}
	if r.passed = writes && !closing && s.passFence(); r.passed && leaving != nil {
		return s.server.cluster.clearDoubt(s, s.running, s.args, leaving.Primary, r.slot.n)
	} else if r.passed || !writes {
		return nil
	}
	return s.holdWrite(m)
}

func (r *routing) leaveRoute() {
	if r.view = nil; r.writing.Load() != 0 {
		r.writing.Store(0)
	}
}

// routeScripted judges a command that a script calls.
func (h *scriptHost) routeScripted(c *command, args Args) error {
	s := h.session
	if c.Flags&Write != 0 && !s.routing.passed {
		return s.routing.node.Refusal()
	}
	choice, m := s.slotOf(c, args), s.routing.view
	if !choice.some {
		return nil
	}
	if choice.several || !m.Stable(choice.n) {
		err := s.locate(m, c, args, choice, s.exists)
		switch leaving := m.Migrating[choice.n]; {
		case err != nil || c.Flags&Write == 0:
		case m.Closing(choice.n), leaving != nil && s.server.cluster.clearDoubt(s, c, args, leaving.Primary, choice.n) != nil:
			err = errTryAgain
		}
		if err != nil {
			return scriptedRedirect(c, err)
		}
	}
	if h.oneSlot && h.slot.some && h.slot.n != choice.n {
		return Error("ERR Script attempted to access keys that do not hash to the same slot")
	}
	h.slot = choice
	return nil
}

// scriptedRedirect words a redirection so that the client does not run the script again.
func scriptedRedirect(c *command, err error) error {
	switch {
	case errors.Is(err, errClusterReadOnly):
		return Error("ERR Script attempted to execute a write command while the cluster is down and readonly")
	case errors.Is(err, errClusterDown):
		return Error("ERR Script attempted to execute a command while the cluster is down")
	case errors.Is(err, errCrossSlot):
		return Error("ERR Command '" + c.fullName + "' in script attempted to access keys that don't hash to the same slot")
	case errors.Is(err, errTryAgain):
		return Error("ERR Unable to execute command '" + c.fullName + "' in script because undeclared keys were accessed during rehashing of the slot")
	case errors.Is(err, errSlotUnserved):
		return Error("ERR Script attempted to access a slot not served")
	case isRedirect(err):
		return Error("ERR Script attempted to access a non local key in a cluster node")
	}
	return err
}

// checkWatchedSlots breaks the watch if another node may have changed one of its keys. They must be locked.
func (s *Session) checkWatchedSlots() error {
	m := s.routing.node.Map()
	for _, key := range s.watched {
		n := slot.Of(key.name)
		here := m.Owner(n) == m.Self.Shard || m.Importing[n] != nil
		if m.Migrating[n] != nil {
			var err error
			if here, err = s.existsOnceLocked(key.name); err != nil {
				return err
			}
		}
		if !here {
			s.watchBroken.Store(true)
		}
	}
	return nil
}

// refuseInCluster is the Guard for a command that needs more than one database.
func refuseInCluster(s *Session, _ Args) error {
	if s.routing.node == nil {
		return nil
	}
	return Error("ERR " + strings.ToUpper(s.running.Name) + " is not allowed in cluster mode")
}

// guardSortSlot keeps SORT's patterns to the slot of its key.
func guardSortSlot(s *Session, args Args) error {
	if s.routing.node == nil {
		return nil
	}
	// The handler reports a mistake that comes before such a pattern.
	q, gets, _ := parseSort(args, s.running.Flags&ReadOnly != 0, nil)
	strays := func(p sortPattern) bool {
		return !p.self && (p.namesKey && slot.Tag(p.prefix) == nil || slot.Of(p.prefix) != slot.Of(args[1]))
	}
	const denied = " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
	switch {
	case q.by.namesKey && strays(q.by):
		return Error("ERR BY" + denied)
	case slices.ContainsFunc(gets, strays):
		return Error("ERR GET" + denied)
	}
	return nil
}
