package commands

import (
	"errors"
	"fmt"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

func functionDump(s *Session, args Args, out *Reply) error {
	// The transaction keeps it from seeing into another client's.
	return s.tx.Run(kv.Read, args, func() error {
		var sources [][]byte
		for _, library := range s.server.scripting.libraries.All() {
			sources = append(sources, library.Source)
		}
		out.Bulk(dataset.FunctionsPayload(sources))
		return nil
	})
}

func functionRestore(s *Session, args Args, out *Reply) error {
	policy := script.Append
	switch {
	case len(args) > 4:
		return Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try FUNCTION HELP.", args[1]))
	case args.Is(3, "flush"):
		policy = script.Flush
	case args.Is(3, "replace"):
		policy = script.Replace
	case len(args) == 4 && !args.Is(3, "append"):
		return Error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	sources, err := rdb.ReadFunctions(args[2], maxUnpackedBytes(s.settings.Values()))
	switch {
	case errors.Is(err, rdb.ErrNotFunction):
		return Error("ERR given type is not a function")
	case errors.Is(err, rdb.ErrDraftFunction):
		return Error("ERR Pre-GA function format not supported")
	case err != nil:
		return payloadError(err, "ERR Failed loading library payload")
	}
	return s.changeLibraries(func(sc *scripting) error {
		out.OK()
		if err := sc.libraries.Restore(sources, policy, s.libraryTimeout()); err != nil {
			return err
		}
		sc.sources = nil
		for _, library := range sc.libraries.All() {
			sc.sources = codec.AppendRecord(sc.sources, []byte(library.Name), library.Source)
		}
		newArgsBuilder().add(args[:2]...).add(dataset.FunctionsPayload(sources)).add(args[3:]...).journal(s.tx)
		return nil
	})
}
