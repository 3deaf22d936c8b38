package commands

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "time", Arity: 1, Flags: Loading | Stale | Fast,
		Summary: "Return the server's clock, in seconds and microseconds.", Session: timeCommand})
	_ = register(Spec{Name: "shutdown", Arity: -1, Flags: adminFlags | NoMulti | AllowBusy,
		Summary:     "Stop the server cleanly.",
		Differences: "Every write is kept, with NOSAVE too: SAVE and NOSAVE decide only whether `dbfilename` is written.", Session: shutdown})
	_ = register(Spec{Name: "module", Arity: -2, Summary: "Inspect modules.", Subcommands: []Spec{
		{Name: "list", Arity: 2, Flags: Admin | NoScript | keyless, Summary: "List the loaded modules.",
			Differences: "None can be loaded, so the list is empty.", Session: moduleList},
	}})
	_ = register(Spec{Name: "debug", Arity: -2, Flags: adminFlags | debugOnly,
		Summary:     "Steer the server from a test. It needs `enable-debug-command`.",
		Differences: "It has only LOG, SET-ACTIVE-EXPIRE, SLEEP, Cairn's own CHECKPOINT and EVICT, RELOAD and LOADAOF, which do as EVICT does, and OBJECT and LISTPACK, which describe Cairn's layout.", Session: debugCommand})
)

const errDebugClosed = Error(`ERR DEBUG command not allowed. If the enable-debug-command option is set to "local", you can run it from a local connection, ` +
	"otherwise you need to set this option in the configuration file, and then restart the server.")

// debugActions are not Subcommands, because Redis's DEBUG has none and words its errors differently.
var debugActions = []Spec{
	{Name: "checkpoint", Arity: 2, Summary: "Save every change to the store now.", Session: debugCheckpoint},
	{Name: "evict", Arity: 2, Summary: "Checkpoint, then drop all data from memory.", Session: debugEvict},
	{Name: "reload", Arity: 2, Summary: "The same as EVICT, so that all data is read back from disk.", Session: debugEvict},
	{Name: "loadaof", Arity: 2, Summary: "The same as EVICT.", Session: debugEvict},
	{Name: "listpack", Arity: 3, Usage: "<key>", Summary: "Log how a packed value is stored.", Session: debugListpack},
	{Name: "object", Arity: 3, Usage: "<key>", Summary: "Say how a value is stored.", Session: debugObject},
	{Name: "log", Arity: 3, Usage: "<message>", Summary: "Write a message to the log.", Session: debugLog},
	{Name: "set-active-expire", Arity: 3, Usage: "(0|1)", Summary: "Pause or resume background expiry. While it is paused, a command removes only the lapsed hash fields that it names.", Session: debugSetActiveExpire},
	{Name: "sleep", Arity: 3, Usage: "<seconds>", Summary: "Hold up all commands on data for that long.", Session: debugSleep},
}

func timeCommand(_ *Session, _ Args, out *Reply) error {
	now := time.Now()
	out.Array(2)
	out.BulkString(strconv.FormatInt(now.Unix(), 10))
	out.BulkString(strconv.Itoa(now.Nanosecond() / 1000))
	return nil
}

func moduleList(_ *Session, _ Args, out *Reply) error {
	out.Array(0)
	return nil
}

func shutdown(s *Session, args Args, _ *Reply) error {
	var save, noSave, abort, now, force bool
	for i := 1; i < len(args); i++ {
		switch {
		case args.Is(i, "save"):
			save = true
		case args.Is(i, "nosave"):
			noSave = true
		case args.Is(i, "abort"):
			abort = true
		case args.Is(i, "now"):
			now = true
		case args.Is(i, "force"):
			force = true
		default:
			return errSyntax
		}
	}
	if save && noSave || abort && (save || noSave || now || force) {
		return errSyntax
	}
	if abort {
		return Error("ERR No shutdown in progress.")
	}
	s.server.Log.Info("a client asked for a shutdown", "client", s.remoteAddr)
	if err := s.server.saveForShutdown(save, noSave, force); err != nil {
		return err
	}
	s.server.primary.hurried.Store(now)
	s.closing = true // The closed connection is the only reply.
	s.server.Shutdown()
	return nil
}

// ShutdownAs is Shutdown for a signal.
func (srv *Server) ShutdownAs(stop settings.Stop) {
	if stop&(settings.StopSave|settings.StopNoSave) != 0 {
		srv.saving.atStop.CompareAndSwap(nil, new(stop&settings.StopSave != 0 && !srv.Loading()))
	}
	if stop&settings.StopNow != 0 {
		srv.primary.hurried.Store(true)
	}
	srv.Shutdown()
}

func (s *Session) mayDebug() bool { return s.hasAccess(s.settings.Values().EnableDebugCommand) }

func (s *Session) hasAccess(access settings.Access) bool {
	return access == settings.AllClients || access == settings.LocalClients && s.isLocal()
}

func debugCommand(s *Session, args Args, out *Reply) error {
	if len(args) == 2 && args.Is(1, "help") {
		writeHelp(out, "debug", debugActions)
		return nil
	}
	for _, action := range debugActions {
		if args.Is(1, action.Name) && action.accepts(len(args)) {
			start := out.Len()
			err := action.Session(s, args, out)
			if out.Len() == start {
				out.OK()
			}
			return err
		}
	}
	return Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try DEBUG HELP.", excerpt(args[1], maxExcerptBytes)))
}

func debugCheckpoint(s *Session, _ Args, _ *Reply) error {
	if s.nested() {
		return errNoMulti // A checkpoint waits for the transaction to end.
	}
	return s.server.store.Checkpoint()
}

func debugEvict(s *Session, args Args, out *Reply) error {
	if err := debugCheckpoint(s, args, out); err != nil {
		return err
	}
	s.server.store.Evict()
	return nil
}

// describeKey says how the key in args[2] is stored.
func describeKey(s *Session, args Args) (description string, packed bool, err error) {
	s.tx.Declare(args[2])
	err = s.tx.Run(kv.Read, args, func() error {
		key := s.tx.Key(args[2])
		if !key.Exists() {
			return errNoSuchKey
		}
		packed = key.Packed()
		description = fmt.Sprintf("Value refcount:1 encoding:%s packed:%t bytes:%d", encodingOf(key, args[2]), packed, key.Size())
		return nil
	})
	return description, packed, err
}

func debugObject(s *Session, args Args, out *Reply) error {
	description, _, err := describeKey(s, args)
	out.Status(description)
	return err
}

func debugListpack(s *Session, args Args, out *Reply) error {
	description, packed, err := describeKey(s, args)
	switch {
	case err != nil:
		return err
	case !packed:
		return Error("ERR Not a listpack encoded object.")
	}
	s.server.Log.Info("DEBUG LISTPACK", "key", excerpt(args[2], maxExcerptBytes), "layout", description)
	out.Status("Layout written to the log")
	return nil
}

func debugLog(s *Session, args Args, _ *Reply) error {
	s.server.Log.Info("DEBUG LOG", "message", string(args[2]))
	return nil
}

// As in Redis, DEBUG takes a malformed number for zero.

func debugSetActiveExpire(s *Session, args Args, _ *Reply) error {
	active, _ := args.Int(2)
	if s.server.Sweeper != nil {
		s.server.Sweeper.SetActive(active != 0)
	}
	if active == 0 {
		s.server.store.SetLapseRule(lazyLapse)
	} else {
		s.server.store.SetLapseRule(nil)
	}
	return nil
}

// lazyLapse is what a command does about lapsed hash fields in Redis, apart from background expiry.
func lazyLapse(args [][]byte) kv.Lapse {
	c := findCommand(args[0])
	if c == nil {
		return kv.RemoveAll
	}
	switch c.Name {
	case "exists", "type", "object", "hlen", "hdel":
		return kv.RemoveNone
	case "hgetall", "hkeys", "hvals", "hscan":
		return kv.HideAll
	}
	if c.ACL&aclHash != 0 && c.Name != "hrandfield" {
		return kv.RemoveNamed
	}
	return kv.RemoveAll
}

func debugSleep(s *Session, args Args, _ *Reply) error {
	seconds, _ := num.ParseFloat(args[2])
	return s.tx.Run(kv.Alone, args, func() error {
		select {
		case <-time.After(time.Duration(min(max(seconds, 0), math.MaxInt32) * float64(time.Second))):
		case <-s.server.shutdown:
		}
		return nil
	})
}
