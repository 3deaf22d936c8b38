package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/backup"
	"github.com/cairndb/cairn/tools/progress"
)

func backupCommand() *cli.Command {
	return job(&cli.Command{
		Name:  "backup",
		Usage: "add a backup of a running server or a stopped store to a repository",
		UsageText: `cairn backup (--from HOST:PORT | --dir DATA) [options] REPO
cairn backup (list | verify | prune) [options] REPO`,
		Description: `REPO is a folder, which is created if it is missing. A backup holds one moment, with every
write that was acknowledged before it began. After the first, it adds only what has changed.

Examples:
  cairn backup --from 127.0.0.1:6379 /backups/cairn
  CAIRN_PASSWORD=secret cairn backup --from db1:6379 --user backup --tls --follow /backups/cairn
  cairn backup --dir /var/lib/cairn --name before-upgrade /backups/cairn
  cairn backup list /backups/cairn`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "back up the stopped store in the folder `DATA`"},
			&cli.BoolFlag{Name: "follow", Usage: "keep adding the server's writes until stopped", DisableDefaultText: true},
			&cli.StringFlag{Name: "name", Usage: "call the backup `NAME`", DefaultText: "its time"},
			&cli.BoolFlag{Name: "full", Usage: "take a new base, so that pruning can drop all that is older", DisableDefaultText: true},
			waitFlag(),
		}, connectFlags()...),
		Subcommands: []*cli.Command{listCommand(), verifyCommand(), pruneCommand()},
		Action:      runBackup,
	})
}

func waitFlag() cli.Flag {
	return &cli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "give up if another process holds the repository for `DURATION`"}
}

// repositoryArg returns a command's only operand.
func repositoryArg(c *cli.Context) (string, error) {
	if c.NArg() != 1 || c.Args().First() == "" {
		return "", misuse(c, c.Command.Name+" takes one REPO, the folder of the backups")
	}
	return c.Args().First(), nil
}

func runBackup(c *cli.Context) (err error) {
	opts := backup.Options{Name: c.String("name"), Full: c.Bool("full"), Wait: c.Duration("wait"), Progress: c.App.ErrWriter}
	if opts.Repository, err = repositoryArg(c); err != nil {
		return err
	}
	dir, began := c.String("dir"), time.Now()
	switch {
	case (dir == "") == (c.String("from") == ""):
		return misuse(c, "backup needs either --from or --dir")
	case dir != "" && c.Bool("follow"):
		return misuse(c, "--follow needs a running server, named by --from")
	}
	loader.LimitMemory()
	var result backup.Result
	switch {
	case dir != "":
		result, err = backUpFolder(c, dir, opts)
	case c.Bool("follow"):
		return explainBackupError(follow(c, opts))
	default:
		result, err = backUpServer(c, opts)
	}
	if err != nil {
		return explainBackupError(err)
	}
	return report(c, result, fmt.Sprintf("%s in %v\n%s", describeBackup(result), progress.Elapsed(time.Since(began)), describeBase(result)))
}

func describeBackup(r backup.Result) string {
	return fmt.Sprintf("backup %s holds the data as of %v, and added %s", r.Name, r.Time, progress.Size(r.AddedBytes))
}

func describeBase(r backup.Result) string {
	switch {
	case !r.NewBase:
		return ""
	case r.ReusedBytes == 0:
		return fmt.Sprintf("it took a new base, since %s\n", r.Reason)
	}
	return fmt.Sprintf("it took a new base, since %s; the repository had %s of it\n", r.Reason, progress.Size(r.ReusedBytes))
}

func backUpFolder(c *cli.Context, dir string, opts backup.Options) (result backup.Result, err error) {
	folder, err := lockStore(dir)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	store, err := loader.OpenStore(folder, c.App.ErrWriter)
	if err != nil {
		return result, fmt.Errorf("cannot open %s: %w", dir, err)
	}
	store.SetBacklog(math.MaxInt64 / 2) // Only the server knows repl-backlog-size.
	source := ship.NewLocal(c.Context, store)
	result, err = backup.Take(c.Context, source, opts)
	return result, errors.Join(err, source.Close(), store.Close())
}

func backUpServer(c *cli.Context, opts backup.Options) (backup.Result, error) {
	server, err := connectOptions(c)
	if err != nil {
		return backup.Result{}, err
	}
	source, err := ship.Dial(c.Context, server)
	if err != nil {
		return backup.Result{}, err
	}
	defer func() { _ = source.Close() }() // It has nothing left to say.
	return backup.Take(c.Context, source, opts)
}

func follow(c *cli.Context, opts backup.Options) error {
	server, err := connectOptions(c)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context) (ship.Source, error) {
		source, err := ship.Dial(ctx, server)
		if err != nil {
			return nil, err
		}
		return source, nil
	}
	return backup.Follow(c.Context, dial, opts, func(r backup.Result) {
		// Following does not fail for want of a display.
		_ = report(c, r, fmt.Sprintf("%s\n%sfollowing %s\n", describeBackup(r), describeBase(r), server.Addr))
	})
}

const (
	damagedRepositoryFix = `"cairn backup verify" shows which backups are sound, and "cairn backup --full" starts afresh`
	damagedCatalogFix    = "put a sound copy of the catalog in its place, or back up into a new folder"
)

func explainBackupError(err error) error {
	_, explained := errors.AsType[*cliError](err)
	damage, damaged := errors.AsType[*backup.DamageError](err)
	_, ofFile := errors.AsType[*fs.PathError](err)
	switch {
	case explained:
		return err
	case damaged && damage.InCatalog():
		return &cliError{err, damagedCatalogFix}
	case damaged:
		return &cliError{err, damagedRepositoryFix}
	case errors.Is(err, backup.ErrNotRepository):
		return &cliError{err, `pass the folder that "cairn backup" wrote, or an empty one for the first backup`}
	case errors.Is(err, backup.ErrNewer):
		return &cliError{err, "run the newer Cairn"}
	case errors.Is(err, backup.ErrBusy):
		return &cliError{err, "run it again later, or pass a longer --wait"}
	case errors.Is(err, backup.ErrBadName):
		return &cliError{err, "pass a different --name, or none"}
	case errors.Is(err, ship.ErrUnsupported):
		return &cliError{err, `pass a Cairn server's address; "cairn export --from" also reads Redis`}
	case errors.Is(err, kv.ErrDirLocked):
		return &cliError{err, "back up the running server with --from HOST:PORT, or stop it"}
	case errors.Is(err, syscall.ENOSPC):
		return &cliError{err, "free some disk space and run it again; the earlier backups are unharmed"}
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted; the earlier backups are unharmed")
	case ofFile:
		return err
	}
	return explainRemoteError(err)
}
