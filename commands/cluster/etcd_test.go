package cluster

import (
	"encoding/json"
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func put(key string, value []byte, revision int64) *clientv3.Event {
	return &clientv3.Event{Kv: &mvccpb.KeyValue{Key: []byte(key), Value: value, ModRevision: revision}}
}

func TestWatchTakesOnlyWholeChanges(t *testing.T) {
	w := threeAndOne(t)
	sh := w.shardOf(w.nodes[0])
	record, _ := json.Marshal(sh)
	next, _ := json.Marshal(head{Version: w.Version + 5, Previous: w.Version})
	forked, _ := json.Marshal(head{Version: w.Version + 5, Previous: w.Version - 1})
	deleted := put(headKey, nil, 9)
	deleted.Type = mvccpb.DELETE
	for name, c := range map[string]struct {
		events []*clientv3.Event
		want   error
	}{
		"a change":        {[]*clientv3.Event{put(headKey, next, 9), put(shardsDir+sh.ID, record, 9)}, nil},
		"another history": {[]*clientv3.Event{put(headKey, forked, 9)}, errLostTrack},
		"an edit by hand": {[]*clientv3.Event{put(headKey, next, 9), put(shardsDir+sh.ID, record, 10)}, errLostTrack},
		"a deletion":      {[]*clientv3.Event{deleted}, errLostTrack},
	} {
		if _, err := new(etcdStore).advance(reading{state: w.state}, c.events); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzRecords(f *testing.F) {
	w := threeAndOne(f)
	sh := w.shardOf(w.nodes[0])
	record, _ := json.Marshal(sh)
	f.Add(shardsDir+sh.ID, record)
	f.Add(sessionsDir+w.nodes[0], []byte(`{"addrs":["127.0.0.1:1"]}`))
	f.Add(headKey, []byte(`{"format":2}`))
	next, _ := json.Marshal(head{Version: w.Version + 1, Previous: w.Version})
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		r, err := new(etcdStore).advance(reading{state: w.state}, []*clientv3.Event{put(headKey, next, 2), put(key, value, 2)})
		if err != nil {
			return
		}
		if m := newMap(r.state, w.nodes[4], nil, true); m.Self == nil || m.NodesText(false)+m.InfoText() == "" {
			t.Fatal("the node is not on its map")
		}
		if r.shardOf(w.nodes[1]) != nil {
			_ = newMap(r.state, w.nodes[1], nil, true).InfoText()
		}
	})
}
