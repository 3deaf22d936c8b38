package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/exporter"
	"github.com/cairndb/cairn/tools/progress"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write a store or a running server as an RDB or AOF that Redis loads",
		UsageText: "cairn export (--dir DATA | --from HOST:PORT) [options] OUT",
		Description: `OUT is a file, which gets its name only when it is complete, or - for standard output.
It holds one moment of the data. --from also reads a Redis or Valkey server.

Examples:
  cairn export --dir /var/lib/cairn dump.rdb
  cairn export --from 127.0.0.1:6379 --format aof appendonly.aof
  cairn export --from 127.0.0.1:6379 --db 0 --match 'user:*' - | gzip > users.rdb.gz
  cairn export --dir /var/lib/cairn --rdb-version 80 for-valkey.rdb`,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "read the stopped store in the folder `DATA`"},
			&cli.StringFlag{Name: "format", Usage: "write `rdb|aof`", DefaultText: "aof if OUT ends in .aof, else rdb"},
			&cli.IntFlag{Name: "rdb-version", Usage: "write version `N`: 11 (Redis 7.2, Valkey), 12 (7.4), 13 (8.6), 14 (8.8) or 80 (Valkey 9)", DefaultText: "the oldest that holds the data"},
			&cli.StringFlag{Name: "temp-dir", Usage: "convert a server's dataset in `FOLDER`", DefaultText: "that of OUT"},
		}, selectionFlags(), connectFlags()),
		HideHelpCommand: true,
		OnUsageError:    func(c *cli.Context, err error, _ bool) error { return misuse(c, err.Error()) },
		Action:          runExport,
	}
}

func exportOptions(c *cli.Context) (opts exporter.Options, err error) {
	opts = exporter.Options{
		Dir: c.String("dir"), Out: c.Args().First(), Version: rdb.Version(c.Int("rdb-version")), TempDir: c.String("temp-dir"),
		SkipUnsupported: c.Bool("skip-unsupported"), Stdout: c.App.Writer, Log: c.App.ErrWriter,
	}
	format := strings.ToLower(c.String("format"))
	opts.AOF = format == "aof" || format == "" && strings.EqualFold(filepath.Ext(opts.Out), ".aof")
	stdout, isFile := c.App.Writer.(*os.File)
	switch {
	case c.NArg() != 1 || opts.Out == "":
		return opts, misuse(c, "export takes one OUT: a file, or - for standard output")
	case (opts.Dir == "") == (c.String("from") == ""):
		return opts, misuse(c, "export needs either --dir or --from")
	case !slices.Contains([]string{"", "rdb", "aof"}, format):
		return opts, misuse(c, fmt.Sprintf("--format is rdb or aof, not %q", c.String("format")))
	case c.IsSet("rdb-version") && opts.AOF:
		return opts, misuse(c, "--rdb-version does not apply to an AOF")
	case c.IsSet("rdb-version") && !opts.Version.Writable():
		return opts, misuse(c, fmt.Sprintf("--rdb-version is 11, 12, 13, 14 or 80, not %d", opts.Version))
	case opts.Out == "-" && isFile && term.IsTerminal(int(stdout.Fd())):
		return opts, &cliError{errors.New("standard output is a terminal"), "name a file, or redirect the output"}
	}
	if opts.Filter, err = filterOf(c); err == nil && opts.Dir == "" {
		opts.From, err = connectOptions(c)
	}
	return opts, err
}

func runExport(c *cli.Context) error {
	opts, err := exportOptions(c)
	if err != nil {
		return err
	}
	loader.LimitMemory()
	signal.Ignore(syscall.SIGPIPE) // A reader that leaves must not keep temporary files from being removed.
	summary, err := exporter.Run(c.Context, opts)
	tooOld, _ := errors.AsType[*dataset.VersionError](err)
	switch {
	case err != nil && c.Err() != nil:
		return errInterrupted
	case tooOld != nil:
		return &cliError{err, "leave out --rdb-version, or leave out such keys with --db or --match"}
	case errors.Is(err, kv.ErrDirLocked):
		return &cliError{err, "export from the running server with --from HOST:PORT, or stop it"}
	case errors.Is(err, exporter.ErrNoStore):
		return &cliError{err, "pass the --dir that the server runs with"}
	case errors.Is(err, exporter.ErrOutput):
		return &cliError{err, "pass an OUT in a folder that exists and that this user can write to"}
	case errors.Is(err, exporter.ErrTempDir):
		return &cliError{err, "pass a --temp-dir that exists and that this user can write to"}
	case errors.Is(err, os.ErrPermission) && opts.Dir == "":
		return err
	case err != nil:
		return explainRemoteError(explainTransferError(err))
	}

	report, format, name := c.App.Writer, "an AOF", opts.Out
	if !opts.AOF {
		format = fmt.Sprintf("an RDB of version %d", summary.Version)
	}
	if opts.Out == "-" {
		name = "standard output"
	}
	if opts.Out == "-" || strings.HasPrefix(opts.Out, "/dev/") {
		report = c.App.ErrWriter
	}
	lines := fmt.Sprintf("exported %s and %s to %s in %v\nit is %s, %s long, for %s\n", counted(summary.Keys, "key", "keys"),
		counted(summary.Libraries, "function library", "function libraries"), name, progress.Elapsed(summary.Took),
		format, progress.Size(summary.Bytes), summary.Servers)
	if summary.Skipped > 0 {
		lines += fmt.Sprintf("left out %s: unsupported\n", counted(summary.Skipped, "key", "keys"))
	}
	_, err = fmt.Fprint(report, lines)
	return err
}
