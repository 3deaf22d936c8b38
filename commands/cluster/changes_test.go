package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

// world is an etcd in memory, for the pure changes.
type world struct {
	*state
	t     testing.TB
	nodes []string
}

func loopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port))
}

func newWorld(t testing.TB, nodes int) *world {
	w := &world{t: t, state: &state{sessions: map[string]session{}}}
	for i := range nodes {
		w.nodes = append(w.nodes, fmt.Sprintf("%040x", i))
		w.must(i, func(d *draft) error {
			d.addAlone(member{ID: d.self})
			return nil
		})
		w.revive(i)
	}
	return w
}

func (w *world) do(node int, change func(*draft) error) error {
	d := newDraft(w.state, w.nodes[node])
	if err := change(d); err != nil || !d.changed() {
		return err
	}
	next, err := d.seal(time.Unix(0, 0))
	if err != nil {
		w.t.Fatal(err)
	}
	w.state = next
	return nil
}

func (w *world) must(node int, change func(*draft) error) {
	w.t.Helper()
	if err := w.do(node, change); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) revive(node int) {
	w.must(node, func(d *draft) error {
		return d.register(session{lease: 1, Synced: true, Addrs: []netip.AddrPort{loopback(7000 + node)}}, Endpoint{Port: 7000 + node})
	})
}

func (w *world) kill(node int) {
	next := *w.state
	next.sessions = maps.Clone(w.sessions)
	delete(next.sessions, w.nodes[node])
	w.state = &next
}

// threeAndOne is two primaries, 0 and 1, with the replicas 2 and 3 of the first, and a stranger.
func threeAndOne(t testing.TB) *world {
	w := newWorld(t, 5)
	w.must(0, func(d *draft) error { return d.addSlots([]slot.Range{{First: 0, Last: 99}, {First: 200, Last: 200}}) })
	w.must(1, func(d *draft) error { return d.addSlots([]slot.Range{{First: 100, Last: 199}}) })
	for i := range 4 {
		w.must(i, func(d *draft) error { return d.setEpoch(uint64(i + 1)) })
	}
	for i := 1; i < 4; i++ {
		w.must(i, func(d *draft) error { return d.meet(w.nodes[0], loopback(7000)) })
	}
	for i := 2; i < 4; i++ {
		w.must(i, func(d *draft) error { return d.replicate(w.nodes[0], true) })
	}
	return w
}

func TestText(t *testing.T) {
	w := threeAndOne(t)
	w.must(0, func(d *draft) error {
		return errors.Join(d.openSlot(7, w.nodes[1], true), d.openSlot(150, w.nodes[1], false))
	})
	w.kill(1)
	w.kill(3)
	m := newMap(w.state, w.nodes[0], map[string]bool{w.nodes[1]: true}, false)
	want := `0 127.0.0.1:7000@17000 myself,master - 0 0 1 connected 0-99 200 [7->-1] [150-<-1]
1 127.0.0.1:7001@17001 master,fail - 0 0 2 disconnected 100-199
2 127.0.0.1:7002@17002 slave 0 0 0 1 connected
3 127.0.0.1:7003@17003 slave,fail? 0 0 0 1 disconnected
`
	if got := strings.ReplaceAll(m.NodesText(false), strings.Repeat("0", 39), ""); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	want = "cluster_state:ok cluster_slots_assigned:201 cluster_slots_ok:101 cluster_slots_pfail:0 cluster_slots_fail:100 " +
		"cluster_known_nodes:4 cluster_size:2 cluster_current_epoch:4 cluster_my_epoch:1 "
	if got := strings.ReplaceAll(m.InfoText(), "\r\n", " "); got != want {
		t.Errorf("got %s", got)
	}
	if !m.Stable(8) || m.Stable(7) || m.Stable(150) || !newMap(w.state, w.nodes[0], nil, true).Down {
		t.Error("the wrong slots are served")
	}
}

func TestRefusals(t *testing.T) {
	w := threeAndOne(t)
	id := w.nodes
	w.must(4, func(d *draft) error { return d.addSlots([]slot.Range{{First: 199, Last: 201}}) })
	for _, c := range []struct {
		node   int
		change func(*draft) error
		want   string
	}{
		{0, func(d *draft) error { return d.addSlots([]slot.Range{{First: 150, Last: 300}}) }, "ERR Slot 150 is already busy"},
		{0, func(d *draft) error {
			return d.addSlots([]slot.Range{{First: 300, Last: 301}, {First: 301, Last: 301}})
		}, "ERR Slot 301 specified multiple times"},
		{2, func(d *draft) error { return d.addSlots([]slot.Range{{First: 300, Last: 300}}) }, "ERR Only a master can be given slots"},
		{0, func(d *draft) error { return d.openSlot(150, id[1], true) }, "ERR I'm not the owner of hash slot 150"},
		{0, func(d *draft) error { return d.openSlot(1, id[1], false) }, "ERR I'm already the owner of hash slot 1"},
		{0, func(d *draft) error { return d.openSlot(1, "a\r\nb", true) }, "ERR I don't know about node a  b"},
		{0, func(d *draft) error { return d.openSlot(1, id[2], true) }, "ERR Target node is not a master"},
		{2, func(d *draft) error { return d.closeSlot(1) }, string(ErrNotPrimary)},
		{0, func(d *draft) error { return d.replicate(id[4], true) }, "ERR Unknown node " + id[4]},
		{0, func(d *draft) error { return d.replicate(id[1], true) }, string(errNotEmpty)},
		{3, func(d *draft) error { return d.replicate(id[2], true) }, "ERR I can only replicate a master, not a replica."},
		{2, func(d *draft) error { return d.forget(id[0]) }, "ERR Can't forget my master!"},
		{1, func(d *draft) error { return d.forget(id[0]) }, "ERR Can't forget a running master that serves slots: move them to other nodes first"},
		{0, func(d *draft) error { return d.askHandover("x", true) }, "ERR You should send CLUSTER FAILOVER to a replica"},
		{0, func(d *draft) error { return d.setEpoch(9) }, "ERR The user can assign a config epoch only when the node does not know any other node."},
		{4, func(d *draft) error { return d.meet(id[1], loopback(7001)) },
			"ERR Both this cluster and that of 127.0.0.1:7001 own the slots 199-200: use CLUSTER DELSLOTS on one side first"},
	} {
		if err := w.do(c.node, c.change); err != Error(c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestWinner(t *testing.T) {
	fresh := func(reach int64) *ballot { return &ballot{Reach: reach, Fresh: true} }
	emptied := &ballot{Reach: noReach, Emptied: true}
	for _, c := range []struct {
		name         string
		ballots      [4]*ballot // of the nodes 0, 2 and 3
		gone, failed []int
		want         int
	}{
		{"the most advanced", [4]*ballot{2: fresh(5), 3: fresh(6)}, []int{0}, []int{0}, 3},
		{"a ballot is missing", [4]*ballot{2: fresh(5)}, []int{0}, []int{0}, -1},
		{"the other has failed", [4]*ballot{2: fresh(5), 3: fresh(6)}, []int{0, 3}, []int{0, 3}, 2},
		{"the other may return", [4]*ballot{2: fresh(5)}, []int{0, 3}, []int{0}, -1},
		{"the primary may return", [4]*ballot{2: fresh(5), 3: fresh(6)}, []int{0}, nil, -1},
		{"a restarted one has more", [4]*ballot{2: fresh(5), 3: {Reach: 6}}, []int{0}, []int{0}, 3},
		{"all are stale", [4]*ballot{2: {Reach: 5}, 3: fresh(noReach)}, []int{0}, []int{0}, -1},
		{"barred", [4]*ballot{2: fresh(5), 3: {Reach: 6, Fresh: true, Barred: true}}, []int{0}, []int{0}, 2},
		{"the primary is back", [4]*ballot{2: fresh(5), 3: fresh(6)}, nil, nil, -1},
		{"the primary wins a tie", [4]*ballot{0: {Reach: 6}, 2: fresh(5), 3: fresh(6)}, nil, nil, 0},
		{"the primary is empty", [4]*ballot{0: emptied, 2: {Reach: 5}}, []int{3}, nil, 2},
		{"and its replicas are down", [4]*ballot{0: emptied}, []int{2, 3}, []int{2, 3}, -1},
		{"or barred", [4]*ballot{0: emptied, 2: {Reach: 5, Barred: true}, 3: fresh(noReach)}, nil, nil, -1},
		{"or empty too", [4]*ballot{0: emptied, 2: fresh(noReach), 3: {Reach: noReach}}, nil, nil, 0},
		{"the shard was rolled back", [4]*ballot{0: {Reach: noReach}, 2: {Reach: 5}}, []int{3}, nil, 0},
		{"only the primary was", [4]*ballot{0: {Reach: noReach}, 2: fresh(5)}, []int{3}, nil, 2},
		{"the primary lost its tail", [4]*ballot{0: {Reach: 5}, 2: fresh(5), 3: fresh(6)}, nil, nil, 3},
	} {
		w := threeAndOne(t)
		sh, failed := *w.shardOf(w.nodes[0]), map[string]bool{}
		sh.Election = &election{map[string]ballot{}}
		for i, b := range c.ballots {
			if b != nil {
				sh.Election.Ballots[w.nodes[i]] = *b
			}
			if failed[w.nodes[i]] = slices.Contains(c.failed, i); slices.Contains(c.gone, i) {
				w.kill(i)
			}
		}
		if got := slices.Index(w.nodes, w.winner(&sh, failed)); got != c.want {
			t.Errorf("%s: %d won, want %d", c.name, got, c.want)
		}
	}
}

func TestReach(t *testing.T) {
	sh := shard{Stream: []Mark{{ID: "c"}, {"b", 100}, {"a", 50}}}
	for want, lineage := range map[int64][]Mark{
		120: {{"c", 120}, {"b", 100}}, 100: {{"b", 130}}, 70: {{"b", 70}, {"a", 50}}, 40: {{"x", 900}, {"a", 40}}, noReach: {{"x", 900}},
	} {
		if got := sh.reach(lineage); got != want {
			t.Errorf("%v reaches %d, want %d", lineage, got, want)
		}
	}
}

func TestAddressesForMeet(t *testing.T) {
	w := newWorld(t, 3)
	for i, ip := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"} {
		s := session{lease: 1, Machine: ip}
		for _, own := range []string{"127.0.0.1", "172.17.0.1", ip} {
			s.Addrs = append(s.Addrs, netip.MustParseAddrPort(own+":6379"))
		}
		w.kill(i)
		w.must(i, func(d *draft) error {
			d.edit(d.own().ID).Members[0].IP = ""
			return d.register(s, Endpoint{Port: 6379})
		})
	}
	for addr, want := range map[string]int{"10.0.0.2:6379": 1, "127.0.0.1:6379": 0, "10.0.0.2:6380": -1} {
		if node, err := newDraft(w.state, w.nodes[0]).nodeAt(netip.MustParseAddrPort(addr)); err != nil || slices.Index(w.nodes, node) != want {
			t.Errorf("%s is %q, error %v", addr, node, err)
		}
	}
	w.must(0, func(d *draft) error { return d.meet(w.nodes[1], netip.MustParseAddrPort("10.0.0.2:6379")) })
	if m := newMap(w.state, w.nodes[0], nil, false); m.Nodes[0].IP != "10.0.0.1" || m.Nodes[1].IP != "10.0.0.2" {
		t.Errorf("the nodes announce:\n%s", m.NodesText(false))
	}
}

const playedSlots = 6

// play has a random node try a random change.
func (w *world) play(r *rand.Rand) (name string) {
	node, other := r.IntN(len(w.nodes)), r.IntN(len(w.nodes))
	n, flag, peer := slot.Slot(r.IntN(playedSlots)), r.IntN(2) == 0, w.nodes[other]
	if !w.live(w.nodes[node]) {
		if r.IntN(3) == 0 {
			w.revive(node)
		}
		return "revive"
	}
	own, failed := w.shardOf(w.nodes[node]), map[string]bool{}
	for _, id := range w.nodes {
		failed[id] = !w.live(id)
	}
	kind := r.IntN(24)
	if kind == 0 {
		w.kill(node)
		return "kill"
	}
	_ = w.do(node, func(d *draft) (err error) { // Refusals are part of the game.
		one := release{ID: newID(), IfEmpty: flag}
		one.Slots.Add(n)
		switch h := own.Handover; {
		case kind <= 3:
			return d.meet(peer, loopback(7000+other))
		case kind <= 5:
			return d.addSlots([]slot.Range{{First: n, Last: n}})
		case kind <= 7:
			return d.openSlot(n, peer, flag)
		case kind <= 10:
			return d.replicate(peer, true)
		case kind == 11:
			return d.forget(peer)
		case kind == 12:
			return d.reset("")
		case kind == 13:
			return d.askHandover(newID(), flag)
		case kind <= 15:
			if to, err := d.otherPrimary(peer, errNotEmpty); err == nil && flag {
				one.To = to.ID
			}
			_, err = d.take(one)
		case kind == 16:
			d.callElection()
		case kind == 17:
			d.resume(ballot{Reach: r.Int64N(3)})
		case own.Election != nil:
			d.vote(ballot{Reach: r.Int64N(3), Fresh: true}, failed)
		case own.Release != nil && own.Primary == d.self:
			d.answer(own.Release.ID, flag)
		case h != nil && kind == 18:
			d.cancelHandover(h.ID)
		case h != nil:
			d.stopAt(h.ID, 1)
			d.takeOver(h.ID)
		}
		return err
	})
	return fmt.Sprintf("change %d by node %d", kind, node)
}

// writes reports whether a node would admit a write to a slot.
func writes(st *state, node string, n slot.Slot) bool {
	sh := st.shardOf(node)
	return st.live(node) && sh.Primary == node && sh.Slots.Has(n) && sh.Election == nil && sh.Handover == nil &&
		(sh.Release == nil || !sh.Release.Slots.Has(n))
}

func encode(t testing.TB, node string, st *state) []byte {
	data, err := json.Marshal(savedFile{Node: node, Head: st.head, Shards: st.shards})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// layout is who leads, follows and owns what, by node.
func layout(w *world) (lines []string) {
	for _, id := range w.nodes {
		sh := w.shardOf(id)
		lines = append(lines, fmt.Sprint(sh.ID, sh.Group, sh.Primary == id, sh.Slots, w.awaited(sh.Group)))
	}
	return lines
}

func TestRandomChanges(t *testing.T) {
	seeds, failovers := uint64(40), int64(0)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		r, w := rand.New(rand.NewPCG(seed, 9)), newWorld(t, 6)
		// Each node knows the state as of its own shard's last change, or a later one.
		known := slices.Repeat([]*state{w.state}, len(w.nodes))
		for step := range 300 {
			before, text := w.state, string(encode(t, "", w.state))
			what := fmt.Sprintf("seed %d, step %d, %s", seed, step, w.play(r))
			if string(encode(t, "", before)) != text {
				t.Fatalf("%s: the earlier state was changed", what)
			}
			for i, id := range w.nodes {
				sh, was := w.shardOf(id), before.shardOf(id)
				for n := range slot.Slot(playedSlots) {
					if writes(before, id, n) && (sh.Primary != id || !sh.Slots.Has(n)) {
						t.Fatalf("%s: node %d lost slot %d while it could write to it", what, i, n)
					}
				}
				if sh.Group == was.Group && w.epoch(sh.Group) < before.epoch(was.Group) {
					t.Fatalf("%s: the epoch went back", what)
				}
				if sh.Term > was.Term {
					failovers++
				}
				if sh != was || r.IntN(10) == 0 {
					known[i] = w.state
				}
			}
			if step%30 == 29 {
				checkRestore(t, what, r, w, known)
			}
		}
		for _, id := range w.nodes {
			if m := newMap(w.state, id, nil, false); strings.Count(m.NodesText(false), "myself") != 1 || m.InfoText() == "" {
				t.Fatalf("seed %d:\n%s", seed, m.NodesText(false))
			}
		}
	}
	if failovers == 0 {
		t.Error("no failover took place")
	}
}

// checkRestore has the nodes return, in any order, to an etcd that is empty or old.
func checkRestore(t *testing.T, what string, r *rand.Rand, w *world, known []*state) {
	again := &world{t: t, nodes: w.nodes, state: &state{sessions: map[string]session{}}}
	if r.IntN(2) == 0 {
		again.state = known[r.IntN(len(known))]
	}
	for _, i := range r.Perm(len(w.nodes)) {
		_, remembered, err := decodeFile(encode(t, w.nodes[i], known[i]))
		if err != nil {
			t.Fatalf("%s: %v", what, err)
		}
		for round, before := 0, (*state)(nil); before != again.state; round++ {
			if before = again.state; round == 10 {
				t.Fatalf("%s: restoring does not end", what)
			}
			again.must(i, func(d *draft) error {
				d.restore(remembered, nil)
				return nil
			})
		}
		again.revive(i)
	}
	for i := range w.nodes {
		again.revive(i)
	}
	if got, want := layout(again), layout(w); !slices.Equal(got, want) {
		t.Fatalf("%s: restored\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func FuzzFile(f *testing.F) {
	w := threeAndOne(f)
	w.must(0, func(d *draft) error { return d.openSlot(7, w.nodes[1], true) })
	w.must(2, func(d *draft) error { return d.askHandover("h", true) })
	f.Add(encode(f, w.nodes[0], w.state))
	f.Add([]byte(`{"shards":{"a":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, st, err := decodeFile(data)
		if err != nil {
			return
		}
		if m := newMap(st, file.Node, nil, true); strings.Count(m.NodesText(true), "\n") != len(m.Nodes) || m.InfoText() == "" {
			t.Fatalf("a node has no line of its own:\n%s", m.NodesText(true))
		}
		if _, _, err := decodeFile(encode(t, file.Node, st)); err != nil {
			t.Fatal(err)
		}
	})
}
