package loader

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/aof"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

const (
	// maxFailureNotices is how many failed commands are reported one by one.
	maxFailureNotices = 20
	// roomCheckBytes is how much is replayed between two looks at the free space.
	roomCheckBytes = 1 << 20
)

// foreignCommands are Redis's commands that write a type which Cairn lacks.
var foreignCommands = map[string][]string{
	"array":     {"arset", "armset", "ardel", "ardelrange", "arinsert", "arring", "arseek"},
	"vectorset": {"vadd", "vrem", "vsetattr"},
}

// replay runs an AOF's commands on the stage.
//
// A value that Cairn cannot hold is stood in for by a string that starts with
// mark. Later commands delete, rename, move and expire that as they did the
// value, so those that are left at the end are the keys that would be lost.
type replay struct {
	*job
	replayer *commands.Replayer // nil until the base is loaded
	tx       *kv.Tx
	path     string
	db       int

	mark            []byte
	standIns        bool
	failed, foreign int64 // commands
	unchecked       int   // bytes of them since the last look at the free space
}

func newReplay(j *job) *replay { return &replay{job: j, mark: []byte(rand.Text())} }

// standIn is the value for a key of the given type, which was met at a place.
func (r *replay) standIn(kind, place string) []byte {
	r.standIns = true
	return slices.Concat(r.mark, []byte(kind+"\x00"+place))
}

// loadBase loads the RDB that an AOF starts with, and returns its length.
// Nothing in it lapses, since a command may yet remove its deadline.
func (r *replay) loadBase(path string, in *bufio.Reader) (int64, error) {
	file, err := os.CreateTemp(r.Stage.Dir(), "stand-ins-*.tmp")
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	later := aof.NewWriter(file)
	var refused error
	loaded, err := r.loadRDB(in, dataset.LoadOptions{KeepLapsed: true, AnyDatabase: true, Skip: func(u dataset.Unsupported) {
		switch {
		case u.Key != nil:
			later.Words("SELECT").Int(int64(u.DB)).End()
			later.Words("SET").Bytes(u.Key, r.standIn(u.Type, path)).End()
			if u.ExpireMs != kv.NoDeadline {
				later.Words("PEXPIREAT").Bytes(u.Key).Int(u.ExpireMs).End()
			}
		case r.SkipUnsupported:
			r.skip(u)
		default:
			refused = &u
		}
	}})
	if err = errors.Join(err, refused, later.Flush()); err != nil {
		return 0, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	_, err = r.play(path, bufio.NewReader(file), 0)
	return loaded.Bytes, err
}

func (r *replay) play(path string, in *bufio.Reader, offset int64) (_ *aof.Cut, err error) {
	if r.replayer == nil {
		if r.replayer, err = commands.NewReplayer(r.store, nil); err != nil {
			return nil, err
		}
		r.tx = r.store.NewReplayTx()
	}
	r.path, r.db = path, 0
	r.replayer.Select(0)
	player := aof.Player{Run: r.do, TempDir: r.Stage.Dir()}
	return player.Play(in, offset)
}

func (r *replay) do(args [][]byte, offset int64) error {
	for _, arg := range args {
		r.unchecked += len(arg)
	}
	if r.unchecked >= roomCheckBytes {
		if r.unchecked = 0; r.store.Room() == 0 {
			return kv.ErrNoRoom
		}
	}
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if commands.Args(args).Is(0, "trimslots") {
		return r.trimSlots(args)
	}
	onData, known := commands.BearsOnData(args)
	if !known {
		return r.unknown(args, offset)
	}
	if !onData {
		return nil
	}
	err := r.replayer.Do(args)
	for lacksDatabase(err) && r.store.Databases() < r.MaxDatabases {
		r.store.NeedDatabases(min(2*r.store.Databases(), r.MaxDatabases))
		err = r.replayer.Do(args)
	}
	if err == nil {
		return r.follow(args)
	}
	name := strings.ToUpper(string(args[0]))
	switch _, inStorage := errors.AsType[*kv.StorageError](err); {
	case errors.Is(err, kv.ErrDiskFull):
		return kv.ErrNoRoom
	case inStorage:
		return err
	case name == "SELECT" || lacksDatabase(err):
		return fmt.Errorf("%s cannot be run with %d databases: %w", describe(args), r.store.Databases(), err)
	case name == "FUNCTION" && len(args) > 2 && bytes.EqualFold(args[1], []byte("load")) && !strings.Contains(err.Error(), "already exists"):
		return fmt.Errorf("a function library cannot be loaded: %w", err)
	case strings.HasPrefix(name, "RESTORE") && len(args) > 3 && !strings.HasPrefix(err.Error(), "BUSYKEY"):
		return r.lose(args[1], fmt.Sprintf("RESTORE payload (%v)", err), offset, true)
	}
	if r.failed++; r.failed <= maxFailureNotices {
		r.Notice(fmt.Sprintf("%s: offset %d: %s failed, and is passed over as Redis does with a failed command: %q", r.path, offset, describe(args), err))
	}
	return nil
}

// follow comes after a command that has succeeded.
func (r *replay) follow(args commands.Args) error {
	switch {
	case args.Is(0, "select"):
		db, _ := num.ParseInt(args[1])
		r.db = int(db)
	case args.Is(0, "xgroup") && len(args) > 6:
		// Redis logs ENTRIESREAD as it was sent, and cuts it down again as it loads. The journal's is exact.
		r.tx.Select(r.db)
		r.tx.Declare(args[2])
		return r.tx.Run(kv.Write, nil, func() error {
			stream, err := r.tx.Stream(args[2])
			if err != nil {
				return err
			}
			if group, ok := stream.Group(args[3]); ok && group.EntriesRead > stream.Header().Added {
				group.EntriesRead = stream.Header().Added
				group.Save()
			}
			return nil
		})
	}
	return nil
}

func lacksDatabase(err error) bool {
	return err != nil && err.Error() == "ERR DB index is out of range"
}

func describe(args [][]byte) string { return fmt.Sprintf("%.80q", args[:min(len(args), 2)]) }

// unknown handles a command that Cairn lacks. Those of modules have a dot in their names.
func (r *replay) unknown(args [][]byte, offset int64) error {
	name, kind := strings.ToLower(string(args[0])), ""
	for foreign, names := range foreignCommands {
		if slices.Contains(names, name) {
			kind = foreign
		}
	}
	if module, _, dotted := strings.Cut(name, "."); dotted {
		kind = fmt.Sprintf("module %.40q", module)
	}
	if kind == "" {
		return fmt.Errorf("unknown command %s", describe(args))
	}
	if r.foreign++; len(args) == 1 {
		return r.leaveOut(dataset.Unsupported{DB: r.db, Type: kind})
	}
	return r.lose(args[1], kind, offset, false)
}

// lose puts a stand-in under a key that a command would have written.
func (r *replay) lose(name []byte, kind string, offset int64, replace bool) error {
	native := false
	r.tx.Select(r.db)
	r.tx.Declare(name)
	err := r.tx.Run(kv.Write, nil, func() error {
		if key := r.tx.Key(name); replace || !key.Exists() {
			key.SetString(r.standIn(kind, fmt.Sprintf("%s: offset %d", r.path, offset)), kv.NoDeadline)
		} else {
			native = r.standsFor(key) == nil
		}
		return nil
	})
	if err == nil && native && r.Filter.Has(r.db, name) {
		return r.leaveOut(dataset.Unsupported{DB: r.db, Key: append([]byte{}, name...), Type: kind})
	}
	return err
}

func (r *replay) leaveOut(u dataset.Unsupported) error {
	switch {
	case r.SkipUnsupported:
		r.skip(u)
		return nil
	case u.Key == nil:
		return &u
	}
	return fmt.Errorf("key %.200q: %w", u.Key, &u)
}

// standsFor returns what follows the mark in a stand-in, or nil for any other key.
func (r *replay) standsFor(key kv.Key) []byte {
	if !r.standIns || key.Kind() != kv.KindString {
		return nil
	}
	const longest = 16 << 10
	value, _ := key.AsString()
	if value.Len() > longest {
		return nil
	}
	if rest, marked := bytes.CutPrefix(value.Bytes(), r.mark); marked {
		return rest
	}
	return nil
}

// finish removes the keys that have lapsed, that the filter does not take, or that only stand in.
// It refuses those that a slotted store cannot have.
func (r *replay) finish() error {
	if r.failed > maxFailureNotices {
		r.Notice(strconv.FormatInt(r.failed, 10) + " commands failed in all")
	}
	if r.foreign > 0 && r.SkipUnsupported {
		r.Notice(fmt.Sprintf("skipped %d commands of arrays, vector sets or modules", r.foreign))
	}
	snapshot, err := r.store.Snapshot(r.ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	for db := range snapshot.Databases() {
		keys, expiring := snapshot.Size(db)
		takesAll := r.Filter.HasDB(db) && !r.Filter.ByName() && (db == 0 || !r.store.Slotted())
		if keys == 0 || takesAll && expiring == 0 && r.store.Subexpiring(db) == 0 && !r.standIns {
			continue
		}
		r.tx.Select(db)
		if !r.Filter.HasDB(db) {
			r.Filtered += keys
			err = r.tx.Run(kv.Write|kv.Alone, nil, func() error { r.tx.Flush(db); return nil })
		} else {
			err = snapshot.Each(db, nil, func(name []byte, key kv.Key) error { return r.prune(db, name, key, snapshot.TimeMs) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) prune(db int, name []byte, key kv.Key, nowMs int64) error {
	switch standIn := r.standsFor(key); {
	case !r.Filter.Has(db, name):
		r.Filtered++
	case hasLapsed(key, nowMs):
		r.Lapsed++
	case standIn != nil:
		kind, place, _ := strings.Cut(string(standIn), "\x00")
		if err := r.leaveOut(dataset.Unsupported{DB: db, Key: append([]byte{}, name...), Type: kind}); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
	case db > 0 && r.store.Slotted():
		return fmt.Errorf("%s: key %s: %w", r.source.Name, rdb.QuoteKey(name), &dataset.DatabaseError{DB: db})
	default:
		return context.Cause(r.ctx)
	}
	return r.remove(db, name)
}

// hasLapsed reports whether a key's deadline has passed, or that of each of its fields.
func hasLapsed(key kv.Key, nowMs int64) bool {
	if key.Deadline() != kv.NoDeadline && key.Deadline() < nowMs {
		return true
	}
	return key.Kind() == kv.KindHash && kv.Hash{Key: key}.Expiring() && dataset.Visit(key, liveFieldFinder{nowMs: nowMs}) == nil
}

// liveFieldFinder ends a visit at the first field that has not lapsed.
type liveFieldFinder struct {
	rdb.Discard
	nowMs int64
}

var errLiveField = errors.New("a field is live")

// Field implements rdb.Visitor.
func (f liveFieldFinder) Field(_, _ []byte, expireMs int64) error {
	if expireMs == kv.NoDeadline || expireMs >= f.nowMs {
		return errLiveField
	}
	return nil
}
