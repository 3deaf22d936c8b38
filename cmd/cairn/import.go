package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/cmd/internal/server"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/importer"
	"github.com/cairndb/cairn/tools/progress"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "load Redis's RDB or AOF files into a stopped store",
		UsageText: "cairn import --dir DATA [options] SOURCE",
		Description: `SOURCE is an RDB, an AOF, an appendonlydir or its manifest, or - for standard input.
Any file may be gzipped. If the import fails or is killed, DATA holds what it held before.
A store keeps its mode, and a new one is standalone, unless --cluster or --slots is given.

Examples:
  cairn import --dir /var/lib/cairn dump.rdb
  cairn import --dir /var/lib/cairn --replace /var/lib/redis/appendonlydir
  cairn import --dir /var/lib/cairn --merge --db 0 --match 'user:*' dump.rdb.gz
  cairn import --dir /var/lib/cairn-node1 --slots 0-5460 dump.rdb
  redis-cli --rdb - | cairn import --dir /var/lib/cairn -`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "import into the data folder `DATA`, which is created if it is missing"},
			&cli.BoolFlag{Name: "merge", Usage: "keep the store's keys, but for those that SOURCE has too", DisableDefaultText: true},
			&cli.BoolFlag{Name: "replace", Usage: "drop all of the store's keys and functions, whatever --db, --match and --slots say", DisableDefaultText: true},
			&cli.BoolFlag{Name: "cluster", Usage: "make a store for cluster mode, as --slots does too", DisableDefaultText: true},
		}, selectionFlags()...),
		HideHelpCommand: true,
		OnUsageError:    func(c *cli.Context, err error, _ bool) error { return misuse(c, err.Error()) },
		Action:          runImport,
	}
}

var errInterrupted = errors.New("interrupted; nothing was changed")

// misuse is a mistake in the command line of the running command.
func misuse(c *cli.Context, message string) error {
	return &cliError{errors.New(message), fmt.Sprintf(`see "%s --help"`, c.Command.HelpName)}
}

// repeated collects a flag's values as they are. A slice flag would split a pattern at commas and trim it.
type repeated []string

func (r *repeated) Set(value string) error { *r = append(*r, value); return nil }
func (r *repeated) String() string         { return strings.Join(*r, " ") }

// selectionFlags choose the keys of an import or export.
func selectionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{Name: "db", Value: new(repeated), Usage: "take only database `N`; may be repeated, or list several as 0,3"},
		&cli.GenericFlag{Name: "match", Value: new(repeated), Usage: "take only the keys that match `PATTERN`, as in KEYS; may be repeated"},
		&cli.GenericFlag{Name: "slots", Value: new(repeated), Usage: "take only the keys of the hash slots in `RANGES`, such as 0-5460,7000; may be repeated"},
		&cli.BoolFlag{Name: "skip-unsupported", Usage: "leave out and list the module and array values, instead of failing", DisableDefaultText: true},
	}
}

func filterOf(c *cli.Context) (dataset.Filter, error) {
	filter := dataset.Filter{Patterns: *c.Generic("match").(*repeated)}
	for _, list := range *c.Generic("db").(*repeated) {
		for text := range strings.SplitSeq(list, ",") {
			db, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
			if err != nil {
				return filter, misuse(c, fmt.Sprintf("--db %q is not a database number from 0 to 65535", text))
			}
			filter.DBs = append(filter.DBs, int(db))
		}
	}
	if lists := *c.Generic("slots").(*repeated); len(lists) > 0 {
		slots, err := slot.ParseSet(strings.Join(lists, ","))
		if err != nil {
			return filter, misuse(c, "--slots: "+err.Error())
		} else if slots.Len() == 0 {
			return filter, misuse(c, "--slots is empty")
		}
		filter.Slots = &slots
	}
	return filter, nil
}

// filterFlags names the flags that a filter comes from.
func filterFlags(filter dataset.Filter) string {
	switch {
	case filter.Slots == nil:
		return "--db or --match"
	case len(filter.DBs)+len(filter.Patterns) == 0:
		return "--slots"
	}
	return "--db, --match or --slots"
}

func runImport(c *cli.Context) (err error) {
	opts := importer.Options{Dir: c.String("dir"), SkipUnsupported: c.Bool("skip-unsupported"), Log: c.App.ErrWriter}
	switch {
	case c.NArg() != 1:
		return misuse(c, fmt.Sprintf("import takes one SOURCE, but has %d", c.NArg()))
	case opts.Dir == "":
		return misuse(c, "import needs --dir, the data folder to import into")
	case c.Bool("merge") && c.Bool("replace"):
		return misuse(c, "--merge and --replace exclude each other")
	case c.Bool("merge"):
		opts.Mode = importer.Merge
	case c.Bool("replace"):
		opts.Mode = importer.Replace
	}
	if opts.Filter, err = filterOf(c); err != nil {
		return err
	}
	opts.Slotted = c.Bool("cluster") || opts.Filter.Slots != nil
	if path := c.Args().First(); path == "-" {
		opts.Source = loader.Stream("standard input", interruptible(c.Context, os.Stdin), loader.Either)
	} else if opts.Source, err = loader.Open(path); err != nil {
		return err
	}
	loader.LimitMemory()
	summary, err := importer.Run(c.Context, opts)
	if err != nil && c.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return explainTransferError(err)
	}

	lines := fmt.Sprintf("imported %s and %s into %s in %v\n", counted(summary.Keys, "key", "keys"),
		counted(summary.Libraries, "function library", "function libraries"), opts.Dir, progress.Elapsed(summary.Took))
	for _, left := range []struct {
		keys int64
		why  string
	}{{summary.Lapsed, "expired"}, {summary.Filtered, "outside " + filterFlags(opts.Filter)}, {summary.Skipped, "unsupported"}} {
		if left.keys > 0 {
			lines += fmt.Sprintf("left out %s: %s\n", counted(left.keys, "key", "keys"), left.why)
		}
	}
	if int64(summary.Databases) > settings.New().Values().Databases {
		lines += fmt.Sprintf("database %d holds keys, so serve it with --databases %d or more\n", summary.Databases-1, summary.Databases)
	}
	if summary.Slotted {
		lines += clusterAdvice
	}
	_, err = fmt.Fprint(c.App.Writer, lines)
	return err
}

// interruptible lets a signal end a read of input that has stalled.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

func counted(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// explainServeError adds the fixes for a first start's import to those for the store.
func explainServeError(err error) error {
	failure, inImport := errors.AsType[*server.ImportError](err)
	_, unsupported := errors.AsType[*dataset.Unsupported](err)
	_, elsewhere := errors.AsType[*dataset.DatabaseError](err)
	switch {
	case !inImport:
		return explainStoreError(err)
	case errors.Is(err, loader.ErrAmbiguous):
		return &cliError{err, "pass --appendonly yes to import the AOF, or --appendonly no to import the RDB"}
	case errors.Is(err, loader.ErrCut):
		return &cliError{err, "pass --aof-load-truncated yes to import all but that"}
	case unsupported:
		return &cliError{err, fmt.Sprintf("to leave such values out, first run: cairn import --skip-unsupported --dir %q SOURCE", failure.Dir)}
	case elsewhere:
		return &cliError{err, fmt.Sprintf("to leave the other databases out, first run: cairn import --cluster --db 0 --dir %q SOURCE", failure.Dir)}
	}
	return &cliError{err, "mend the cause and start again, or move Redis's files away to start empty; they were not changed"}
}

func explainTransferError(err error) error {
	_, unsupported := errors.AsType[*dataset.Unsupported](err)
	_, elsewhere := errors.AsType[*dataset.DatabaseError](err)
	switch {
	case elsewhere:
		return &cliError{err, "pass --db 0 to leave the other databases out; nothing was changed"}
	case unsupported:
		return &cliError{err, "pass --skip-unsupported to leave such values out and list them"}
	case errors.Is(err, importer.ErrNotEmpty):
		return &cliError{err, "pass --merge to keep them or --replace to drop them"}
	case errors.Is(err, importer.ErrNothingTaken):
		return &cliError{err, "correct --db, --match or --slots; nothing was changed"}
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, kv.ErrNoRoom), errors.Is(err, kv.ErrDiskFull):
		return &cliError{err, "free some disk space and run it again; nothing was changed"}
	}
	return explainStoreError(err)
}
