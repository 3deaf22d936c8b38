package commands

import (
	"bytes"
	"strconv"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// notifier turns events into messages on the keyspace channels.
type notifier struct {
	wanted        settings.Events // 0 while no event could reach anyone
	news          *news
	channel, text []byte
}

// wantedEvents returns notify-keyspace-events, or 0 if it would be for nothing.
func (srv *Server) wantedEvents() settings.Events {
	if srv.broker.idle() {
		return 0
	}
	return srv.settings.Values().NotifyKeyspaceEvents
}

// emit publishes one event, if its class is wanted. Fields are the parts of a hash that it concerns.
func (n *notifier) emit(class settings.Events, event string, db int, key []byte, fields Args) {
	if n.wanted&class == 0 {
		return
	}
	if n.begin(settings.KeyspaceChannels, "__keyspace@", db) {
		n.send(append(n.channel, key...), append(n.text, event...))
	}
	if n.begin(settings.KeyeventChannels, "__keyevent@", db) {
		n.send(append(n.channel, event...), append(n.text, key...))
	}
	if len(fields) == 0 {
		return
	}
	if n.begin(settings.SubkeyspaceChannels, "__subkeyspace@", db) {
		n.send(append(n.channel, key...), appendSized(append(append(n.text, event...), '|'), fields...))
	}
	if n.begin(settings.SubkeyeventChannels, "__subkeyevent@", db) {
		n.send(append(n.channel, event...), appendSized(append(appendSized(n.text, key), '|'), fields...))
	}
	for _, field := range fields {
		// A line feed parts the key from the field, so a key that holds one is left out.
		if !n.begin(settings.SubkeyItemChannels, "__subkeyspaceitem@", db) || bytes.IndexByte(key, '\n') >= 0 {
			break
		}
		n.send(append(append(append(n.channel, key...), '\n'), field...), append(n.text, event...))
	}
	if n.begin(settings.SubkeyspaceEventChannels, "__subkeyspaceevent@", db) {
		n.send(append(append(append(n.channel, event...), '|'), key...), appendSized(n.text, fields...))
	}
}

// begin starts a message, if that kind of channel is wanted.
func (n *notifier) begin(kind settings.Events, prefix string, db int) bool {
	if n.wanted&kind == 0 {
		return false
	}
	n.channel = append(strconv.AppendInt(append(n.channel[:0], prefix...), int64(db), 10), "__:"...)
	n.text = n.text[:0]
	return true
}

func (n *notifier) send(channel, text []byte) {
	n.news.addMessage(plainChannel, channel, text)
	const maxKeptBytes = 1 << 10
	if cap(channel)+cap(text) <= maxKeptBytes {
		n.channel, n.text = channel, text
	}
}

// appendSized appends names in the form 3:one,5:three.
func appendSized(dst []byte, names ...[]byte) []byte {
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(strconv.AppendInt(dst, int64(len(name)), 10), ':'), name...)
	}
	return dst
}

// lapsed reports that a key, or some of its fields, reached their deadline.
func (n *notifier) lapsed(db int, key []byte, fields Args, gone bool) {
	if fields == nil {
		n.emit(settings.ExpiredEvents, "expired", db, key, nil)
		return
	}
	if n.emit(settings.HashEvents, "hexpired", db, key, fields); gone {
		n.emit(settings.GenericEvents, "del", db, key, nil)
	}
}

// report derives the events of a session's running command. An eventRule says how.
type report struct {
	notifier
	tx      *kv.Tx
	args    Args
	open    bool // the events have yet to be derived
	remarks []remark
	// oldDeadline is the first key's, for the rules that ask for it.
	oldDeadline int64
}

func (r *report) active() bool { return r.open && r.wanted != 0 }

// remark is an event that only the handler could know of.
type remark struct {
	event  string
	key    []byte
	fields Args
}

// reportOf returns the running command's report, or nil if no events are wanted.
func reportOf(tx *kv.Tx) *report {
	if o, ok := tx.Observer().(*observer); ok && o.session != nil && o.session.report.active() {
		return &o.session.report
	}
	return nil
}

// remarkOn is a handler's way to report an event that does not follow from how its keys changed.
func remarkOn(tx *kv.Tx, event string, key []byte) {
	if r := reportOf(tx); r != nil {
		r.remarks = append(r.remarks, remark{event: event, key: key})
	}
}

// remarkOnField is remarkOn for a field of the command's one key. Its fields all meet the same event.
func remarkOnField(tx *kv.Tx, event string, field []byte) {
	if r := reportOf(tx); r != nil {
		if len(r.remarks) == 0 {
			r.remarks = append(r.remarks, remark{event: event, key: r.args[1]})
		}
		r.remarks[0].fields = append(r.remarks[0].fields, field)
	}
}

// startReport precedes a handler.
func (s *Session) startReport(c *command, args Args) {
	r := &s.report
	r.open, r.wanted = !s.tx.Replaying() || s.applier != nil, s.server.wantedEvents()
	if !r.active() {
		return
	}
	r.news, r.tx, r.args, r.remarks = &s.news, s.tx, args, nil
	if c.events.before != nil {
		c.events.before(r)
	}
}

// finishReport counts the running command's lookups and derives its events, once it has made its changes.
func (s *Session) finishReport(succeeded bool) {
	r, c := &s.report, s.running
	if !r.open {
		return
	}
	r.open = false
	if c.readsKey != nil && (succeeded || c.Flags&Write == 0) {
		s.countLookups()
	}
	if r.wanted == 0 {
		return
	}
	if succeeded && c.events.after != nil {
		c.events.after(r)
	}
	r.args, r.remarks = nil, nil
}

// countLookups counts the keys that the command has read as hits or misses.
func (s *Session) countLookups() {
	for _, at := range s.keyPositions {
		switch kind, opened := s.tx.Found(s.args[at]); {
		case !opened || !s.running.readsKey(s.args, at):
		case kind != kv.KindNone:
			s.stats.hits.Add(1)
		default:
			s.stats.misses.Add(1)
			s.report.emit(settings.KeyMissEvents, "keymiss", s.tx.DB(), s.args[at], nil)
		}
	}
}

// change returns what the command did to a key of the selected database, if anything.
func (r *report) change(key []byte) (kv.Change, bool) { return r.tx.ChangeOf(r.tx.DB(), key) }

func (r *report) say(class settings.Events, event string, c kv.Change, fields ...[]byte) {
	r.emit(class, event, c.DB, c.Name, fields)
}

func (r *report) sayGeneric(event string, c kv.Change) { r.say(settings.GenericEvents, event, c) }

func (r *report) sayIfNew(c kv.Change) {
	if c.Before == kv.KindNone && c.After != kv.KindNone {
		r.say(settings.NewKeyEvents, "new", c)
	}
}

func (r *report) sayIfDeleted(c kv.Change) {
	if c.Before != kv.KindNone && c.After == kv.KindNone {
		r.sayGeneric("del", c)
	}
}

func (r *report) sayIfOverwritten(c kv.Change) {
	if c.Before == kv.KindNone {
		return
	}
	if r.say(settings.OverwrittenEvents, "overwritten", c); c.Before != c.After {
		r.say(settings.TypeChangedEvents, "type_changed", c)
	}
}

// sayEdited reports a change within a value, which may have created or emptied it. The event may be empty.
func (r *report) sayEdited(class settings.Events, event string, c kv.Change, fields ...[]byte) {
	if r.sayIfNew(c); event != "" {
		r.say(class, event, c, fields...)
	}
	for _, remark := range r.remarks {
		if bytes.Equal(remark.key, c.Name) {
			r.say(class, remark.event, c, remark.fields...)
		}
	}
	r.sayIfDeleted(c)
}

// sayStored reports a whole new value, or the deletion that stands for an empty or lapsed one.
// It returns whether there is a value.
func (r *report) sayStored(class settings.Events, event string, c kv.Change) bool {
	if r.sayIfDeleted(c); c.After == kv.KindNone {
		return false
	}
	r.sayIfNew(c)
	r.sayIfOverwritten(c)
	r.say(class, event, c)
	return true
}
