package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cairndb/cairn/compat/slot"
)

// format is the version of the records in etcd and in the data folder.
const format = 1

// state is all that etcd holds under one cluster name. Only a draft changes one.
type state struct {
	head
	shards   map[string]*shard
	sessions map[string]session // by node; nil in a state that did not come from etcd
}

type head struct {
	Format int `json:"format"`
	// Version grows with every change. It follows the clock where it can, so that an etcd which has
	// gone back in time does not use one again.
	Version  int64  `json:"version"`
	Previous int64  `json:"previous"`
	Change   string `json:"change"` // by which a writer knows its own
	Secret   string `json:"secret"`
}

type shard struct {
	ID    string `json:"id"`
	Group string `json:"group"`
	// Version is the head's at the shard's last change, and Term counts its failovers.
	Version int64 `json:"version"`
	Term    int64 `json:"term,omitempty"`
	// Epoch is Redis's config epoch, which decides nothing here. PastEpoch is the highest of shards that are gone.
	Epoch     uint64   `json:"epoch,omitempty"`
	PastEpoch uint64   `json:"pastEpoch,omitempty"`
	Primary   string   `json:"primary,omitempty"`
	Members   []member `json:"members"`
	// Stream is the primary's lineage. Its first mark has no end.
	Stream []Mark   `json:"stream,omitempty"`
	Slots  slot.Set `json:"slots,omitzero"`
	// Migrating and Importing name the other shard.
	Migrating map[slot.Slot]string `json:"migrating,omitempty"`
	Importing map[slot.Slot]string `json:"importing,omitempty"`

	Release  *release  `json:"release,omitempty"`
	Handover *handover `json:"handover,omitempty"`
	Election *election `json:"election,omitempty"`
}

type member struct {
	ID string `json:"id"`
	Endpoint
	// Awaited says that the shard was put back after a loss, and that the node has yet to add what it knows.
	Awaited bool `json:"awaited,omitempty"`
	// Left is the group that it was last taken out of.
	Left string `json:"left,omitempty"`
}

// session is a running node.
type session struct {
	lease, revision int64
	// Machine and Place are the host's name and the folder's path.
	Machine string `json:"machine"`
	Place   string `json:"place"`
	// Folder is the same for two processes only if one's lock on the folder proves that the other has ended.
	Folder string           `json:"folder"`
	TTL    time.Duration    `json:"ttl"`
	Addrs  []netip.AddrPort `json:"addrs"`
	// Stopped says that the process has ended, and has left its lease for its next start.
	Stopped bool  `json:"stopped,omitempty"`
	Synced  bool  `json:"synced,omitempty"`
	Offset  int64 `json:"offset,omitempty"`
}

const idBytes = 20

func newID() string {
	var id [idBytes]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

func isID(id string) bool {
	var decoded [idBytes]byte
	_, err := hex.AppendDecode(decoded[:0], []byte(id))
	return err == nil && len(id) == 2*idBytes
}

func (sh *shard) member(id string) *member {
	for i := range sh.Members {
		if sh.Members[i].ID == id {
			return &sh.Members[i]
		}
	}
	return nil
}

func (sh *shard) hasSlots() bool { return sh.Slots != slot.Set{} }

// serves reports whether clients may be sent to the shard.
func (sh *shard) serves() bool { return sh.hasSlots() || len(sh.Importing) > 0 }

func (st *state) shardOf(node string) *shard {
	for _, sh := range st.shards {
		if sh.member(node) != nil {
			return sh
		}
	}
	return nil
}

// group returns a group's shards, in the order of their ids.
func (st *state) group(id string) (shards []*shard) {
	for _, sh := range st.shards {
		if sh.Group == id {
			shards = append(shards, sh)
		}
	}
	slices.SortFunc(shards, func(a, b *shard) int { return cmp.Compare(a.ID, b.ID) })
	return shards
}

func (st *state) hasPeers(sh *shard) bool { return len(sh.Members) > 1 || len(st.group(sh.Group)) > 1 }

func (st *state) epoch(group string) (highest uint64) {
	for _, sh := range st.shards {
		if sh.Group == group {
			highest = max(highest, sh.Epoch, sh.PastEpoch)
		}
	}
	return highest
}

func (st *state) live(node string) bool {
	_, ok := st.sessions[node]
	return ok
}

func (st *state) hasLiveReplica(sh *shard) bool {
	return slices.ContainsFunc(sh.Members, func(m member) bool { return m.ID != sh.Primary && st.live(m.ID) })
}

// awaited returns a node that the group is waiting for, or "".
func (st *state) awaited(group string) (node string) {
	for _, sh := range st.shards {
		for _, m := range sh.Members {
			if m.Awaited && sh.Group == group {
				node = max(node, m.ID)
			}
		}
	}
	return node
}

func common(a, b *slot.Set) (both slot.Set) {
	for i := range both {
		both[i] = a[i] & b[i]
	}
	return both
}

func addAll(to, slots *slot.Set) {
	for i := range to {
		to[i] |= slots[i]
	}
}

func removeAll(from, slots *slot.Set) {
	for i := range from {
		from[i] &^= slots[i]
	}
}

// check says what is wrong with a state, if anything is. The rest of the package relies on what it tests.
func (st *state) check() error {
	if st.Format > format {
		return fmt.Errorf("its format is %d, and this version of Cairn knows only %d", st.Format, format)
	}
	nodes, owned := map[string]bool{}, map[string]*slot.Set{}
	for id, sh := range st.shards {
		if sh == nil || sh.ID != id || !isID(id) {
			return fmt.Errorf("the shard %q has a wrong id", id)
		}
		if err := sh.check(); err != nil {
			return fmt.Errorf("the shard %s %w", id, err)
		}
		for _, m := range sh.Members {
			if nodes[m.ID] {
				return fmt.Errorf("the node %s is listed twice", m.ID)
			}
			nodes[m.ID] = true
		}
		if !sh.hasSlots() {
			continue
		}
		if owned[sh.Group] == nil {
			owned[sh.Group] = new(slot.Set)
		}
		if both := common(owned[sh.Group], &sh.Slots); both != (slot.Set{}) {
			return fmt.Errorf("the slots %s have two owners", both)
		}
		addAll(owned[sh.Group], &sh.Slots)
	}
	return nil
}

func (sh *shard) check() error {
	switch {
	case len(sh.Members) == 0:
		return errors.New("has no nodes")
	case sh.member(sh.Primary) == nil && (sh.Primary != "" || sh.hasSlots()):
		return errors.New("lacks its primary")
	case sh.Handover != nil && sh.member(sh.Handover.To) == nil:
		return errors.New("is being handed to a stranger")
	}
	for _, m := range sh.Members {
		if !isID(m.ID) || strings.ContainsFunc(m.IP+m.Hostname, func(r rune) bool { return r == ',' || r == ' ' || !unicode.IsPrint(r) }) {
			return fmt.Errorf("has a node with a wrong id or address: %q at %q, %q", m.ID, m.IP, m.Hostname)
		}
	}
	for _, moves := range []map[slot.Slot]string{sh.Migrating, sh.Importing} {
		for n := range moves {
			if n >= slot.Count {
				return fmt.Errorf("moves the slot %d, which does not exist", n)
			}
		}
	}
	return nil
}

// draft is a state that one node is changing. It shares with its base what it has not touched.
type draft struct {
	state
	base *state
	self string
	// touched has the shards to write or delete, and says for each whether it takes the new version.
	touched    map[string]bool
	registered bool // self's session is to be written
}

func newDraft(base *state, self string) *draft {
	d := &draft{state: *base, base: base, self: self, touched: map[string]bool{}}
	d.shards = make(map[string]*shard, len(base.shards)+1)
	maps.Copy(d.shards, base.shards)
	return d
}

func (d *draft) own() *shard { return d.shardOf(d.self) }

// amend returns a shard to change, in a way that leaves its version alone. What its pointers lead to is still shared.
func (d *draft) amend(id string) *shard {
	if _, copied := d.touched[id]; !copied {
		sh := *d.shards[id]
		sh.Members, sh.Migrating, sh.Importing = slices.Clone(sh.Members), maps.Clone(sh.Migrating), maps.Clone(sh.Importing)
		d.shards[id], d.touched[id] = &sh, false
	}
	return d.shards[id]
}

// edit is amend for a change that makes a new version.
func (d *draft) edit(id string) *shard {
	sh := d.amend(id)
	d.touched[id] = true
	return sh
}

func (d *draft) remove(id string) {
	delete(d.shards, id)
	d.touched[id] = true
}

// addAlone gives a node a shard and a group of its own, as its primary.
func (d *draft) addAlone(m member) *shard {
	sh := &shard{ID: newID(), Group: newID(), Primary: m.ID, Members: []member{m}}
	d.shards[sh.ID], d.touched[sh.ID] = sh, true
	return sh
}

func (d *draft) changed() bool { return len(d.touched) > 0 || d.registered }

// seal gives the draft its version, and returns it as a state.
func (d *draft) seal(now time.Time) (*state, error) {
	d.head = head{Format: format, Version: max(d.Version+1, now.UnixMicro()), Previous: d.base.Version, Change: rand.Text(), Secret: d.Secret}
	if d.Secret == "" {
		d.Secret = newID()
	}
	for id, versioned := range d.touched {
		if sh := d.shards[id]; sh != nil && versioned {
			sh.Version = d.Version
		}
	}
	if err := d.check(); err != nil {
		return nil, fmt.Errorf("the cluster's map would be wrong: %w", err)
	}
	sealed := d.state
	return &sealed, nil
}
