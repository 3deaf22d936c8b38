package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

const (
	headKey     = "head"
	shardsDir   = "shards/"
	sessionsDir = "sessions/"
)

// errLostTrack means that the state must be read afresh.
var errLostTrack = errors.New("etcd's changes do not follow from the last known state")

// reading is a state as etcd had it at a revision.
type reading struct {
	*state
	rawHead  string
	revision int64
}

// apply takes in one key's new value, or with nil its removal.
func (r *reading) apply(key string, kv *mvccpb.KeyValue) (err error) {
	if id, ok := strings.CutPrefix(key, shardsDir); ok {
		if delete(r.shards, id); kv != nil {
			r.shards[id] = new(shard)
			err = json.Unmarshal(kv.Value, r.shards[id])
		}
	} else if id, ok := strings.CutPrefix(key, sessionsDir); ok {
		if delete(r.sessions, id); kv != nil {
			s := session{lease: kv.Lease, revision: kv.ModRevision}
			err = json.Unmarshal(kv.Value, &s)
			r.sessions[id] = s
		}
	} else if key == headKey {
		if r.head, r.rawHead = (head{}), ""; kv != nil {
			r.rawHead, err = string(kv.Value), json.Unmarshal(kv.Value, &r.head)
		}
	}
	if err != nil {
		return fmt.Errorf("the key %q is damaged: %w", key, err)
	}
	return nil
}

func (e *etcdStore) decode(kvs []*mvccpb.KeyValue, revision int64) (reading, error) {
	r := reading{state: &state{shards: map[string]*shard{}, sessions: map[string]session{}}, revision: revision}
	for _, kv := range kvs {
		if err := r.apply(strings.TrimPrefix(string(kv.Key), e.prefix), kv); err != nil {
			return r, err
		}
	}
	return r, r.check()
}

// pulse is enough of a state to tell whether a node's is behind it.
type pulse struct {
	version, revision int64
	sessions          int
}

func (e *etcdStore) readPulse(ctx context.Context) (pulse, error) {
	resp, err := try(ctx, e, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		count := clientv3.OpGet(e.prefix+sessionsDir, clientv3.WithPrefix(), clientv3.WithCountOnly())
		return e.client.Txn(ctx).Then(clientv3.OpGet(e.prefix+headKey), count).Commit()
	})
	if err != nil {
		return pulse{}, err
	}
	r, err := e.decode(resp.Responses[0].GetResponseRange().GetKvs(), 0)
	return pulse{r.Version, resp.Header.Revision, int(resp.Responses[1].GetResponseRange().GetCount())}, err
}

func (e *etcdStore) read(ctx context.Context) (reading, error) {
	resp, err := try(ctx, e, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return e.client.Get(ctx, e.prefix, clientv3.WithPrefix())
	})
	if err != nil {
		return reading{}, err
	}
	r, err := e.decode(resp.Kvs, resp.Header.Revision)
	if err != nil {
		err = fmt.Errorf("cannot use the map under %s: %w", e.prefix, err)
	}
	return r, err
}

// advance returns the reading after some whole revisions, each of which a node must have made from the one before.
func (e *etcdStore) advance(from reading, events []*clientv3.Event) (reading, error) {
	r := from
	r.state = &state{head: from.head, shards: maps.Clone(from.shards), sessions: maps.Clone(from.sessions)}
	headRevision := int64(0)
	for _, event := range events {
		key, kv, before := strings.TrimPrefix(string(event.Kv.Key), e.prefix), event.Kv, r.Version
		if r.revision = kv.ModRevision; event.Type == mvccpb.DELETE {
			kv = nil
		}
		if err := r.apply(key, kv); err != nil {
			return r, err
		}
		if key == headKey {
			headRevision = r.revision
		}
		// A transaction writes the head first.
		if key == headKey && (kv == nil || r.Previous != before) || strings.HasPrefix(key, shardsDir) && headRevision != r.revision {
			return r, errLostTrack
		}
	}
	if headRevision == 0 {
		return r, nil
	}
	return r, r.check()
}

// watch passes on each later reading, until it fails or ctx ends.
func (e *etcdStore) watch(ctx context.Context, r reading, seen func(reading) error) (err error) {
	watcher := clientv3.NewWatcher(e.client) // One of its own, so that it may go to another member.
	defer func() { _ = watcher.Close() }()
	for resp := range watcher.Watch(clientv3.WithRequireLeader(ctx), e.prefix, clientv3.WithPrefix(), clientv3.WithRev(r.revision+1)) {
		if err = resp.Err(); err == nil {
			r, err = e.advance(r, resp.Events)
		}
		if err == nil {
			err = seen(r)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// commit writes a sealed draft, unless the head has changed since from or a session has begun. It returns the
// revision that it made, or else one of a session to catch up with. After an error it may yet take effect.
func (e *etcdStore) commit(ctx context.Context, from reading, d *draft) (done bool, revision int64, err error) {
	var ops []clientv3.Op
	put := func(key string, record any, opts ...clientv3.OpOption) {
		value, failure := json.Marshal(record)
		ops, err = append(ops, clientv3.OpPut(e.prefix+key, string(value), opts...)), errors.Join(err, failure)
	}
	headNow, sessions := e.prefix+headKey, e.prefix+sessionsDir
	// A session alone depends on nothing else. So all nodes can return from an outage at once.
	conditions := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(sessions+d.self), "=", from.sessions[d.self].revision)}
	if len(d.touched) > 0 {
		conditions = []clientv3.Cmp{
			clientv3.Compare(clientv3.Value(headNow), "=", from.rawHead),
			clientv3.Compare(clientv3.ModRevision(sessions), "<", from.revision+1).WithPrefix(),
		}
		if from.rawHead == "" {
			conditions[0] = clientv3.Compare(clientv3.CreateRevision(headNow), "=", 0)
		}
		put(headKey, d.head)
	}
	for id := range d.touched {
		if sh := d.shards[id]; sh != nil {
			put(shardsDir+id, sh)
		} else {
			ops = append(ops, clientv3.OpDelete(e.prefix+shardsDir+id))
		}
	}
	if s := d.sessions[d.self]; d.registered {
		put(sessionsDir+d.self, s, clientv3.WithLease(clientv3.LeaseID(s.lease)))
	}
	if err != nil {
		return false, 0, err
	}
	otherwise := []clientv3.Op{clientv3.OpGet(headNow), clientv3.OpGet(sessions, clientv3.WithLastRev()...)}
	resp, err := try(ctx, e, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return e.client.Txn(ctx).If(conditions...).Then(ops...).Else(otherwise...).Commit()
	})
	if err != nil {
		return false, 0, err
	} else if resp.Succeeded {
		return true, resp.Header.Revision, nil
	}
	heads := resp.Responses[0].GetResponseRange().GetKvs()
	if now, err := e.decode(heads, 0); err == nil && now.Change == d.Change {
		return true, heads[0].ModRevision, nil // An earlier try got through.
	}
	for _, latest := range resp.Responses[1].GetResponseRange().GetKvs() {
		revision = latest.ModRevision
	}
	return false, revision, nil
}

// lease is a lease as etcd last confirmed it. It lasts at least until sent + ttl.
type lease struct {
	id   int64 // 0 for none
	ttl  time.Duration
	sent time.Time
}

func (e *etcdStore) grant(ctx context.Context, ttl time.Duration) (lease, error) {
	return try(ctx, e, func(ctx context.Context) (lease, error) {
		sent := time.Now()
		resp, err := e.client.Grant(ctx, max(1, int64(ttl/time.Second)))
		if err != nil {
			return lease{}, err
		}
		return lease{int64(resp.ID), time.Duration(resp.TTL) * time.Second, sent}, nil
	})
}

// renew returns no lease if it has lapsed.
func (e *etcdStore) renew(ctx context.Context, id int64) (lease, error) {
	return try(ctx, e, func(ctx context.Context) (lease, error) {
		stream, err := pb.NewLeaseClient(e.client.ActiveConnection()).LeaseKeepAlive(ctx, grpc.WaitForReady(true))
		if err != nil {
			return lease{}, err
		}
		sent := time.Now()
		_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: id}) // Recv has the cause.
		_ = stream.CloseSend()
		resp, err := stream.Recv()
		if err != nil || resp.TTL <= 0 {
			return lease{}, err
		}
		return lease{id, time.Duration(resp.TTL) * time.Second, sent}, nil
	})
}

// revoke ends a session early. If it fails, the lease lapses.
func (e *etcdStore) revoke(ctx context.Context, id int64) {
	ctx, cancel := context.WithTimeout(ctx, lastHedge)
	defer cancel()
	_, _ = e.client.Revoke(ctx, clientv3.LeaseID(id))
}
