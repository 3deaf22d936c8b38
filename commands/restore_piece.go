package commands

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// A big key arrives as
//
//	RESTORE-PIECE key BEGIN [REPLACE]
//	RESTORE-PIECE key ADD number payload ...     numbered from 0; the payload may be cut into several arguments
//	RESTORE-PIECE key COMMIT ttl [REPLACE] [ABSTTL]
//
// and is parked in the store until the last. Each step is journaled, so replicas build the value too, and it appears
// there at once as well. What no connection is sending any more goes with RESTORE-PIECE key ABORT.
var _ = register(Spec{Name: "restore-piece", Arity: -3, Keys: keyAt(1), Flags: Write | DenyOOM | NoScript | asking | NoMulti, ACL: aclKeyspace | aclDangerous,
	Summary: "Take a big key from MIGRATE in pieces, and show it when it is whole.", Differences: "It is Cairn's own.", RunIn: restorePiece})

// maxPartialKeys bounds the values that are parked at one time.
const maxPartialKeys = 1024

const (
	errNotReceiving = Error("ERR this connection is not sending this key, or a piece is missing: start again with BEGIN")
	errForeignFeed  = Error(migration.RefusalOfPieces + " a replica that is not Cairn has followed this server, and needs keys whole")
)

// arrivals says who is sending each parked value. Replay and replicas keep none, so a start or a promotion abandons all.
type arrivals struct {
	mu       sync.Mutex
	senders  map[kv.ParkedName]*arrival
	sweeping atomic.Bool
}

type arrival struct {
	session *Session
	next    int64 // the number of the piece that is due; guarded by the key's lock
}

func (a *arrivals) sender(name kv.ParkedName) *arrival {
	a.mu.Lock()
	defer a.mu.Unlock()
	if from := a.senders[name]; from != nil && !from.session.gone.Load() {
		return from
	}
	return nil
}

// set with nil abandons a value.
func (a *arrivals) set(name kv.ParkedName, from *arrival) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for other, old := range a.senders {
		if other == name || old.session.gone.Load() {
			delete(a.senders, other)
		}
	}
	if from != nil {
		if a.senders == nil {
			a.senders = map[kv.ParkedName]*arrival{}
		}
		a.senders[name] = from
	}
}

func restorePiece(s *Session, args Args, out *Reply) (err error) {
	tx, all := s.tx, &s.server.arrivals
	name := kv.ParkedName{DB: tx.DB(), Name: string(args[1])}
	from := all.sender(name)
	sending := tx.IsParked(args[1]) && (tx.Replaying() || from != nil && from.session == s)
	switch {
	case !tx.Replaying() && s.server.primary.foreign.Load():
		err = errForeignFeed
	case args.Is(2, "begin") && (len(args) == 3 || len(args) == 4 && args.Is(3, "replace")):
		err = s.beginPieces(name, len(args) == 4)
	case args.Is(2, "abort") && len(args) == 3:
		if sending {
			tx.Unpark(args[1])
			all.set(name, nil)
		}
	case len(args) < 4 || !args.Is(2, "add") && !args.Is(2, "commit"):
		err = errSyntax
	case !sending:
		err = errNotReceiving
	case args.Is(2, "add"):
		err = s.addPiece(from, args)
	default:
		err = commitPieces(tx, args)
		all.set(name, nil)
	}
	if err != nil && sending {
		all.set(name, nil)
	}
	out.OK()
	return err
}

func (s *Session) beginPieces(name kv.ParkedName, replace bool) error {
	key := []byte(name.Name)
	if !s.tx.Replaying() {
		if !replace && s.tx.Key(key).Exists() {
			return errBusyKey
		}
		if len(s.server.store.Parked()) >= maxPartialKeys {
			return Error("ERR too many keys are arriving in pieces")
		}
		s.server.arrivals.set(name, &arrival{session: s})
	}
	s.tx.Park(key)
	return nil
}

func (s *Session) addPiece(from *arrival, args Args) error {
	number, err := args.Int(3)
	if err != nil {
		return err
	}
	if !s.tx.Replaying() {
		if number != from.next {
			return errNotReceiving
		}
		from.next = -1 // A read that fails unwinds past the rest.
	}
	payload := args[len(args)-1]
	if len(args) != 5 {
		payload = slices.Concat(args[4:]...)
	}
	r, err := rdb.OpenPayload(payload)
	if err != nil {
		return payloadError(err, errBadPayload)
	}
	r.MaxElement = maxUnpackedBytes(s.settings.Values())
	if s.tx.GrowParked(args[1], func(partial kv.Key) error { return dataset.ReadPiece(r, partial) }) != nil {
		return errBadPayload
	}
	if !s.tx.Replaying() {
		from.next = number + 1
	}
	return nil
}

func commitPieces(tx *kv.Tx, args Args) error {
	o, err := parseRestoreOptions(args)
	if err != nil {
		return err
	}
	key := tx.Key(args[1])
	deadline, lapsed, err := o.admit(tx, key, args, 3)
	if err != nil {
		return err
	}
	value := tx.Unpark(args[1])
	if lapsed || !value.Exists() {
		newArgsBuilder().add(args[:2]...).word("ABORT").journal(tx)
		if !value.Exists() {
			return errBadPayload
		}
		newArgsBuilder().word("DEL").add(args[1]).journal(tx)
		key.Delete()
		return nil
	}
	newArgsBuilder().add(args[:3]...).number(deadline).word("REPLACE").word("ABSTTL").add(o.usage...).journal(tx)
	o.publish(value, key, deadline)
	return nil
}

// sweepArrivals drops, in the background, the parked values that nobody is sending.
func (srv *Server) sweepArrivals() {
	a := &srv.arrivals
	if srv.load.Load() != nil || srv.store.IsReplica() {
		return
	}
	abandoned := slices.DeleteFunc(srv.store.Parked(), func(name kv.ParkedName) bool { return a.sender(name) != nil })
	if len(abandoned) == 0 || a.sweeping.Swap(true) {
		return
	}
	go func() {
		defer a.sweeping.Store(false)
		tx := srv.store.NewBackgroundTx()
		for _, name := range abandoned {
			key := []byte(name.Name)
			tx.Select(name.DB)
			tx.Declare(key)
			// After a refusal, the next sweep tries again.
			_ = tx.Run(kv.Write, Args{[]byte("RESTORE-PIECE"), key, []byte("ABORT")}, func() error {
				if srv.mayTidy() && tx.IsParked(key) && a.sender(name) == nil {
					tx.Unpark(key)
				}
				return nil
			})
		}
	}()
}

// mayTidy reports whether the server may add to its journal of its own accord.
func (srv *Server) mayTidy() bool {
	return srv.pauses.current.Load() == nil && (srv.cluster == nil || srv.cluster.node.MayWrite())
}
