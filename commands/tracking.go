package commands

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
)

const (
	// What the table is reckoned to take for a key, besides its name, and for each of its readers.
	trackedKeyBytes, trackedReaderBytes = 96, 16
	// trackingShare is the part of maxmemory that the table may take.
	trackingShare = 16

	invalidationChannel = "__redis__:invalidate"
)

// trackingMode is the options of CLIENT TRACKING ON.
type trackingMode struct {
	on, broadcast, optIn, optOut, noLoop bool
	redirect                             int64 // a client's id, or 0
}

// tracker is a client that has tracking on. The table's lock guards it.
type tracker struct {
	trackingMode
	session        *Session
	target         *Session // hears the invalidations; nil once it has gone
	prefixes       []string // sorted
	brokenRedirect bool
}

// trackingTable knows who may have cached which keys. As in Redis, a name stands for that key in every database.
//
// A read is entered, and a write takes the entry out, while the key is locked.
// So every write after a read finds it.
type trackingTable struct {
	clients atomic.Int64

	mu           sync.Mutex
	trackers     map[int64]*tracker
	readers      map[string][]int64 // by key: sorted ids, some perhaps of clients that have gone
	items, bytes int64
	prefixes     map[string][]*tracker
	// prefixLengths counts the prefixes of each length, so that a key is looked up once per length.
	prefixLengths map[int]int
	encoded       resp.Writer
}

// staleKeys are the invalidations that a transaction owes.
type staleKeys struct {
	keys       []staleKey
	broadcasts map[string]map[string]bool // by prefix and key: whether it lapsed
	all        bool
}

type staleKey struct {
	name    string
	readers []int64
}

func (k *staleKeys) empty() bool { return k.keys == nil && k.broadcasts == nil && !k.all }

func (t *trackingTable) idle() bool { return t.clients.Load() == 0 }

// enable turns tracking on, or changes its options. It adds the prefixes to those that the client has.
func (t *trackingTable) enable(s, target *Session, mode trackingMode, prefixes []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.trackers == nil {
		t.trackers, t.readers = map[int64]*tracker{}, map[string][]int64{}
		t.prefixes, t.prefixLengths = map[string][]*tracker{}, map[int]int{}
	}
	client := t.trackers[s.id]
	if client == nil {
		client = &tracker{session: s}
		t.trackers[s.id] = client
		t.clients.Add(1)
	}
	client.trackingMode, client.target, client.brokenRedirect = mode, target, false
	for _, prefix := range prefixes {
		if !slices.Contains(t.prefixes[prefix], client) {
			client.prefixes = append(client.prefixes, prefix)
			t.prefixes[prefix] = append(t.prefixes[prefix], client)
			t.prefixLengths[len(prefix)]++
		}
	}
	slices.Sort(client.prefixes)
}

func (t *trackingTable) disable(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	client := t.trackers[s.id]
	if client == nil {
		return
	}
	for _, prefix := range client.prefixes {
		t.prefixes[prefix] = slices.DeleteFunc(t.prefixes[prefix], func(other *tracker) bool { return other == client })
		if len(t.prefixes[prefix]) == 0 {
			delete(t.prefixes, prefix)
		}
		if t.prefixLengths[len(prefix)]--; t.prefixLengths[len(prefix)] == 0 {
			delete(t.prefixLengths, len(prefix))
		}
	}
	if delete(t.trackers, s.id); t.clients.Add(-1) == 0 {
		t.forgetReads()
	}
}

// forgetReads needs mu.
func (t *trackingTable) forgetReads() { t.readers, t.items, t.bytes = map[string][]int64{}, 0, 0 }

// describe returns a copy of a client's state, which is zero if it does not track.
func (t *trackingTable) describe(s *Session) (state tracker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if client := t.trackers[s.id]; client != nil {
		state = *client
		state.prefixes = slices.Clone(client.prefixes)
	}
	return state
}

func (t *trackingTable) totals() (keys, items, prefixes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.readers)), t.items, int64(len(t.prefixes))
}

// read notes that a client may cache a key.
func (t *trackingTable) read(s *Session, name []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	readers := t.readers[string(name)]
	at, known := slices.BinarySearch(readers, s.id)
	if known {
		return
	}
	if readers == nil {
		t.bytes += trackedKeyBytes + int64(len(name))
	}
	t.readers[string(name)] = slices.Insert(readers, at, s.id)
	t.items++
	t.bytes += trackedReaderBytes
	t.shrink(s.settings.Values())
}

// applyLimits follows a change of the settings.
func (t *trackingTable) applyLimits(conf *settings.Values) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shrink(conf)
}

// shrink invalidates arbitrary keys until the table is within its limits. It needs mu.
func (t *trackingTable) shrink(conf *settings.Values) {
	fits := func() bool {
		return t.bytes <= conf.MaxMemory/trackingShare && (conf.TrackingTableMaxKeys == 0 || int64(len(t.readers)) <= conf.TrackingTableMaxKeys)
	}
	if fits() {
		return
	}
	for name, readers := range t.readers {
		if t.tellReaders(t.remove(name, readers), nil); fits() {
			return
		}
	}
}

// remove needs mu.
func (t *trackingTable) remove(name string, readers []int64) staleKey {
	delete(t.readers, name)
	t.items -= int64(len(readers))
	t.bytes -= trackedKeyBytes + int64(len(name)+len(readers)*trackedReaderBytes)
	return staleKey{name, readers}
}

// changed adds to stale those who must hear of a key's change.
func (t *trackingTable) changed(stale *staleKeys, name []byte, lapsed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if readers := t.readers[string(name)]; readers != nil {
		stale.keys = append(stale.keys, t.remove(string(name), readers))
	}
	for length := range t.prefixLengths {
		if length > len(name) || t.prefixes[string(name[:length])] == nil {
			continue
		}
		key := string(name)
		if stale.broadcasts == nil {
			stale.broadcasts = map[string]map[string]bool{}
		}
		if stale.broadcasts[key[:length]] == nil {
			stale.broadcasts[key[:length]] = map[string]bool{}
		}
		stale.broadcasts[key[:length]][key] = lapsed
	}
}

// flushed is changed for every key.
func (t *trackingTable) flushed(stale *staleKeys) {
	if t.idle() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forgetReads()
	stale.all = true
}

// invalidate sends what stale holds, and empties it.
func (t *trackingTable) invalidate(stale *staleKeys, origin *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range stale.keys {
		t.tellReaders(key, origin)
	}
	if stale.all {
		for _, client := range t.trackers {
			t.tell(client, nil)
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(stale.broadcasts)) {
		lapsed := stale.broadcasts[prefix]
		names := slices.Sorted(maps.Keys(lapsed))
		for _, client := range t.prefixes[prefix] {
			names := names
			if client.noLoop && client.session == origin {
				names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !lapsed[name] })
			}
			if len(names) > 0 {
				t.tell(client, names)
			}
		}
	}
	*stale = staleKeys{}
}

// tellReaders needs mu.
func (t *trackingTable) tellReaders(key staleKey, origin *Session) {
	for _, id := range key.readers {
		if client := t.trackers[id]; client != nil && !client.broadcast && (!client.noLoop || client.session != origin) {
			t.tell(client, []string{key.name})
		}
	}
}

// tell invalidates the names, or everything for nil. It needs mu.
func (t *trackingTable) tell(client *tracker, names []string) {
	if client.target != nil && client.target.gone.Load() {
		client.target = nil
	}
	w, target := &t.encoded, client.target
	if w.Len() > maxKeptMessageBytes {
		w.Reset(nil)
	}
	w.Truncate(0)
	w.SetProtocol(3)
	switch {
	case target == nil:
		if client.brokenRedirect = true; client.session.resp3.Load() {
			w.Push(2)
			writeIntField(w, "tracking-redir-broken", client.redirect)
			client.session.push(w.Bytes())
		}
		return
	case target.resp3.Load():
		w.Push(2)
		w.BulkString("invalidate")
	case client.redirect != 0 && target.subscribed.Load():
		w.SetProtocol(2)
		w.Push(3)
		writeTextField(w, "message", invalidationChannel)
	default:
		return // RESP2 has no way to say it.
	}
	if names == nil {
		w.Null()
	} else {
		writeTexts(w, names)
	}
	target.push(w.Bytes())
}

func writeTexts(out *Reply, texts []string) {
	out.Array(len(texts))
	for _, text := range texts {
		out.BulkString(text)
	}
}

// overlap finds a prefix of which another in the list is the start, or the other way round.
func overlap(sorted []string, prefix string) (other string, found bool) {
	// The list has no overlaps of its own, so only the neighbours can.
	at, _ := slices.BinarySearch(sorted, prefix)
	if at > 0 && strings.HasPrefix(prefix, sorted[at-1]) {
		return sorted[at-1], true
	}
	if at < len(sorted) && strings.HasPrefix(sorted[at], prefix) {
		return sorted[at], true
	}
	return "", false
}
