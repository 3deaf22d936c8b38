package commands

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/compat/glob"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "fcall", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | mayWrite, ACL: aclScripting,
		Summary: "Call a loaded function.", Differences: scriptDifferences, Session: fcall})
	_ = register(Spec{Name: "fcall_ro", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | ReadOnly, ACL: aclScripting,
		Summary: "Call a function that has the flag no-writes.", Session: fcall})
	_ = register(Spec{Name: "function", Arity: -2, Summary: "Manage libraries of Lua functions.", Subcommands: []Spec{
		{Name: "load", Arity: -3, Flags: Write | DenyOOM | NoScript, ACL: aclScripting, Usage: "[REPLACE] <code>",
			Summary:     "Add a library, and return its name.",
			Differences: "It refuses a library with two function names that differ only in case.", Session: functionLoad},
		{Name: "delete", Arity: 3, Flags: Write | NoScript, ACL: aclScripting, Usage: "<library>",
			Summary: "Remove a library.", Session: functionDelete},
		{Name: "flush", Arity: -2, Flags: Write | NoScript, ACL: aclScripting, Usage: "[ASYNC|SYNC]",
			Summary: "Remove every library.", Session: functionFlush},
		{Name: "dump", Arity: 2, Flags: NoScript, ACL: aclScripting,
			Summary: "Serialize every library for FUNCTION RESTORE.", Session: functionDump},
		{Name: "restore", Arity: -3, Flags: Write | DenyOOM | NoScript, ACL: aclScripting, Usage: "<payload> [FLUSH|APPEND|REPLACE]",
			Summary: "Add the libraries that FUNCTION DUMP gave, all or none.", Session: functionRestore},
		{Name: "list", Arity: -2, Flags: NoScript, ACL: aclScripting, Usage: "[LIBRARYNAME <pattern>] [WITHCODE]",
			Summary: "Describe the libraries and their functions.", Session: functionList},
		{Name: "stats", Arity: 2, Flags: NoScript | AllowBusy, ACL: aclScripting,
			Summary: "Show the function that runs long, and count the functions.", Session: functionStats},
		{Name: "kill", Arity: 2, Flags: NoScript | AllowBusy, ACL: aclScripting,
			Summary: "Stop a function that runs long, unless it has written.", Session: functionKill},
	}})
)

// loadTimeout is how long a library's code may take to register its functions, as in Redis.
const loadTimeout = 500 * time.Millisecond

func (s *Session) libraryTimeout() time.Duration {
	if s.tx.Replaying() {
		return 0 // It finished in time once, and a slow start must not lose it.
	}
	return loadTimeout
}

func fcall(s *Session, args Args, out *Reply) error {
	keys, rest, err := splitKeys(args)
	if err == errNotInteger {
		err = Error("ERR Bad number of keys provided")
	}
	return s.asScript(keys, func() error {
		function := s.server.scripting.libraries.Find(args[1])
		switch {
		case function == nil:
			return Error("ERR Function not found")
		case err != nil:
			return err
		}
		return s.runScript(function, keys, rest, out)
	})
}

// changeLibraries runs the part of a command that changes the libraries, and if it
// succeeds gives the store their sources. A checkpoint may still be reading the old
// ones, so change may append to them but not overwrite them. It may wait first, so the reply must not have begun.
func (s *Session) changeLibraries(change func(*scripting) error) error {
	mode := s.running.mode | kv.Alone
	run := func() error {
		return s.tx.Run(mode, s.args, func() error {
			sc := &s.server.scripting
			if err := change(sc); err != nil {
				return fromScript(err)
			}
			s.tx.SetFunctions(sc.sources)
			return nil
		})
	}
	if s.routing.node != nil {
		return s.atomically(mode, nil, run) // That is where a Session handler meets the fence.
	}
	return run()
}

func (sc *scripting) dropSource(library string) {
	for at := 0; at < len(sc.sources); {
		name, _, next := codec.Record(sc.sources, at)
		if string(name) == library {
			sc.sources = slices.Concat(sc.sources[:at], sc.sources[next:])
			return
		}
		at = next
	}
}

// restoreLibraries compiles the sources that the store's last checkpoint holds.
func (sc *scripting) restoreLibraries(sources []byte) error {
	if _, err := codec.CountRecords(sources); err != nil {
		return fmt.Errorf("reading the function libraries: %w", err)
	}
	sc.sources = slices.Clip(sources)
	for at := 0; at < len(sources); {
		var name, source []byte
		name, source, at = codec.Record(sources, at)
		if _, err := sc.libraries.Load(source, false, 0); err != nil {
			return fmt.Errorf("loading the function library %q: %w", name, err)
		}
	}
	return nil
}

func functionLoad(s *Session, args Args, out *Reply) error {
	last := len(args) - 1
	for i := 2; i < last; i++ {
		if !args.Is(i, "replace") {
			return Error(fmt.Sprintf("ERR Unknown option given: %s", wholeExcerpt(args[i])))
		}
	}
	return s.changeLibraries(func(sc *scripting) error {
		replace := last > 2
		library, err := sc.libraries.Load(args[last], replace, s.libraryTimeout())
		if err != nil {
			return err
		}
		if replace {
			sc.dropSource(library.Name)
		}
		sc.sources = codec.AppendRecord(sc.sources, []byte(library.Name), library.Source)
		out.BulkString(library.Name)
		return nil
	})
}

func functionDelete(s *Session, args Args, out *Reply) error {
	return s.changeLibraries(func(sc *scripting) error {
		out.OK()
		if !sc.libraries.Delete(string(args[2])) {
			return Error("ERR Library not found")
		}
		sc.dropSource(string(args[2]))
		return nil
	})
}

func functionFlush(s *Session, args Args, out *Reply) error {
	switch {
	case len(args) > 3:
		return Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try FUNCTION HELP.", args[1]))
	case !isFlushMode(args):
		return Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return s.changeLibraries(func(sc *scripting) error {
		out.OK()
		sc.libraries.Flush()
		sc.sources = nil
		return nil
	})
}

func functionList(s *Session, args Args, out *Reply) error {
	var withCode, filtered bool
	pattern := []byte("*")
	for i := 2; i < len(args); i++ {
		switch {
		case !withCode && args.Is(i, "withcode"):
			withCode = true
		case !filtered && args.Is(i, "libraryname"):
			if i++; i == len(args) {
				return Error("ERR library name argument was not given")
			}
			pattern, filtered = args[i], true
		default:
			return Error(fmt.Sprintf("ERR Unknown argument %s", wholeExcerpt(args[i])))
		}
	}
	// The transaction keeps it from seeing into another client's.
	return s.tx.Run(kv.Read, args, func() error {
		libraries := slices.DeleteFunc(s.server.scripting.libraries.All(), func(library *script.Library) bool {
			return !glob.MatchFold(pattern, []byte(library.Name))
		})
		out.Array(len(libraries))
		for _, library := range libraries {
			writeLibrary(out, library, withCode)
		}
		return nil
	})
}

func writeLibrary(out *Reply, library *script.Library, withCode bool) {
	if withCode {
		out.Map(4)
	} else {
		out.Map(3)
	}
	writeTextField(out, "library_name", library.Name)
	writeTextField(out, "engine", script.EngineName)
	out.BulkString("functions")
	out.Array(len(library.Functions))
	for _, function := range library.Functions {
		out.Map(3)
		writeTextField(out, "name", function.Name)
		if out.BulkString("description"); function.Description == nil {
			out.Null()
		} else {
			out.BulkString(*function.Description)
		}
		out.BulkString("flags")
		writeStatusSet(out, "", function.Flags.Names()...)
	}
	if withCode {
		out.BulkString("library_code")
		out.Bulk(library.Source)
	}
}

func functionStats(s *Session, _ Args, out *Reply) error {
	s.awaitScript()
	out.Map(2)
	out.BulkString("running_script")
	if err := s.server.scripting.watch.writeFunction(out); err != nil {
		return err
	}
	libraries, functions := s.server.scripting.libraries.Count()
	out.BulkString("engines")
	out.Map(1)
	out.BulkString(script.EngineName)
	out.Map(2)
	writeIntField(out, "libraries_count", libraries)
	writeIntField(out, "functions_count", functions)
	return nil
}

func functionKill(s *Session, _ Args, out *Reply) error { return s.killScript(true, out) }
