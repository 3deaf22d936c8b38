package cluster

import (
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

// fakeHost is a server whose data is a count of keys for each slot, and a position.
type fakeHost struct {
	mu      sync.Mutex
	replica bool
	source  string
	at      Position
	keys    map[slot.Slot]int64
}

func newFakeHost() *fakeHost {
	return &fakeHost{at: Position{Lineage: []Mark{{ID: newID()}}}, keys: map[slot.Slot]int64{}}
}

func (h *fakeHost) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *fakeHost) branch() {
	h.at.Lineage = slices.Concat([]Mark{{newID(), h.at.Lineage[0].Offset}}, h.at.Lineage)
}

func (h *fakeHost) Follow(primary *Node) {
	h.locked(func() {
		if h.replica, h.source = true, ""; primary != nil {
			h.source = primary.ID
		}
	})
}

func (h *fakeHost) Promote() error {
	h.locked(func() {
		h.replica, h.source = false, ""
		h.branch()
	})
	return nil
}

func (h *fakeHost) Position() (at Position) {
	h.locked(func() { at = Position{slices.Clone(h.at.Lineage), h.at.Linked} })
	return at
}

func (h *fakeHost) Drain(*slot.Set) error {
	h.locked(func() {})
	return nil
}

func (h *fakeHost) Keys() (n int64, _ error) {
	h.locked(func() {
		for _, count := range h.keys {
			n += count
		}
	})
	return n, nil
}

func (h *fakeHost) KeysInSlot(s slot.Slot) (n int64, _ error) {
	h.locked(func() { n = h.keys[s] })
	return n, nil
}

func (h *fakeHost) Flush() error {
	h.locked(func() { clear(h.keys) })
	return nil
}

func (h *fakeHost) MapChanged(*Map) {}

func testConfig(t *testing.T, port int) Config {
	return Config{Dir: t.TempDir(), Name: "test", Listening: []netip.AddrPort{loopback(port)},
		Log:     slog.New(slog.NewTextHandler(t.Output(), nil)).With("port", port),
		Options: Options{Endpoint: Endpoint{Port: port}, NodeTimeout: 2 * time.Second, ValidityFactor: 10}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}

func TestAlone(t *testing.T) {
	conf, host := testConfig(t, 7000), newFakeHost()
	c, err := Open(conf, host)
	must(t, err)
	c.Start()
	if !c.MayWrite() || !c.MayWriteAt(c.Clock(time.Now())) || !c.MayAcknowledge() || !c.MayFeed() || !c.Map().Stable(slot.Count-1) {
		t.Fatalf("it does not serve:\n%s", c.InfoText())
	}
	wantError(t, c.Meet(loopback(7001)), "cluster-etcd")
	host.locked(func() { host.keys[5] = 1 })
	must(t, c.DelSlots([]slot.Range{{First: 5, Last: 6}}))
	wantError(t, c.DelSlots([]slot.Range{{First: 6, Last: 6}}), "Slot 6 is already unassigned")
	wantError(t, c.Reset(true), "containing keys")
	wantError(t, c.FlushSlots(), "must be empty")
	must(t, host.Flush())
	old := c.Map().Self.ID
	must(t, c.Reset(true))
	id := c.Map().Self.ID
	if id == old || c.Map().Owner(0) != nil {
		t.Fatalf("after a reset: %s", c.Map().NodesText(false))
	}
	must(t, c.AddSlots([]slot.Range{{First: 0, Last: 9}}))
	must(t, c.DelSlots([]slot.Range{{First: 0, Last: 0}}))
	conf.Endpoint.Hostname = "one.example"
	c.Reconfigure(conf.Options)
	if c.Close(); c.MayWrite() || c.Map().Self.Hostname != "one.example" {
		t.Fatalf("after closing: %s", c.InfoText())
	}

	c, err = Open(conf, host)
	must(t, err)
	defer c.Close()
	if got, want := c.Map().NodesText(false), id+" 127.0.0.1:7000@17000,one.example myself,master - 0 0 0 connected 0-16383\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if info, err := os.Stat(filepath.Join(conf.Dir, FileName)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, error %v", info, err)
	}
}

func TestOpenRefuses(t *testing.T) {
	conf, w := testConfig(t, 7000), threeAndOne(t)
	must(t, writeFile(conf.Dir, conf.Name, w.nodes[0], w.state))
	_, err := Open(conf, newFakeHost())
	wantError(t, err, "needs cluster-etcd")
	conf.Name = "tset"
	_, err = Open(conf, newFakeHost())
	wantError(t, err, `belongs to the cluster "test", but cluster-name is "tset"`)
	must(t, writeFile(conf.Dir, "test", w.nodes[4], w.state))
	if _, st, err := readFile(conf.Dir, conf.Name); err != nil || len(st.shards) != 1 || st.Secret != "" {
		t.Errorf("a lone node takes %+v to another name, error %v", st, err)
	}
	must(t, os.WriteFile(filepath.Join(conf.Dir, FileName), []byte("{"), 0o600))
	_, err = Open(conf, newFakeHost())
	wantError(t, err, FileName)
}

func TestACopyIsNotTheNode(t *testing.T) {
	conf, w := testConfig(t, 7000), newWorld(t, 1)
	register := func(lease int64) error {
		s, err := describe(conf)
		must(t, err)
		s.lease, s.TTL = lease, time.Minute
		return w.do(0, func(d *draft) error { return d.register(s, conf.Endpoint) })
	}
	w.kill(0)
	must(t, register(1))
	path := conf.Dir
	conf.Dir = filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(path, conf.Dir))
	must(t, register(2))

	must(t, os.Rename(conf.Dir, path))
	must(t, os.Mkdir(conf.Dir, 0o700)) // The same host and path, as in two containers.
	refusal := register(3)
	wantError(t, refusal, "is a copy")

	held := tenancy{lease: lease{ttl: time.Minute}}
	if held.belongsToAnother(refusal) {
		t.Error("a lease that may yet lapse counts as a running node")
	}
	if held.firstRefused = held.firstRefused.Add(-time.Hour); !held.belongsToAnother(refusal) {
		t.Error("a copy goes on waiting for its original to stop")
	}
	if held.lastRefused = held.firstRefused; held.belongsToAnother(refusal) {
		t.Error("an outage of etcd counts as a running node")
	}
}
