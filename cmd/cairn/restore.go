package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/backup"
	"github.com/cairndb/cairn/tools/progress"
)

const timeForms = `"2026-03-01 14:30:05", 2026-03-01T13:30:05.250Z, "yesterday 23:00", "15m ago" or a Unix time`

func restoreCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "restore",
		Usage:     "make a new store from a backup repository",
		UsageText: "cairn restore --dir NEW [--at TIME | --backup NAME] [--before-flush] REPO",
		Description: `It restores the latest state unless told otherwise, and needs no server. NEW must be missing
or empty, and gets a store only if all goes well. A TIME with no zone is local. It is written as
` + timeForms + `.

Examples:
  cairn restore --dir /var/lib/cairn /backups/cairn
  cairn restore --dir /var/lib/cairn --before-flush /backups/cairn
  cairn restore --dir /tmp/past --at '2026-03-01 14:30' /backups/cairn
  cairn restore --dir /tmp/past --backup before-upgrade /backups/cairn`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "make the store in the folder `NEW`"},
			&cli.StringFlag{Name: "at", Usage: "restore the data as it was at `TIME`"},
			&cli.StringFlag{Name: "backup", Aliases: []string{"name"}, Usage: "restore the backup called `NAME`"},
			&cli.BoolFlag{Name: "before-flush", Usage: "stop just short of the last FLUSHALL or FLUSHDB by then", DisableDefaultText: true},
		},
		Action: runRestore,
	})
}

func restoreOptions(c *cli.Context) (opts backup.RestoreOptions, err error) {
	opts.Store, opts.Progress = loader.ToolOptions(c.App.ErrWriter).Store, c.App.ErrWriter
	opts.Store.Dir, opts.Backup, opts.BeforeFlush = c.String("dir"), c.String("backup"), c.Bool("before-flush")
	switch opts.Repository, err = repositoryArg(c); {
	case err != nil:
	case opts.Store.Dir == "":
		err = misuse(c, "restore needs --dir, the folder for the new store")
	case c.IsSet("backup") && opts.Backup == "":
		err = misuse(c, "--backup is empty")
	case c.IsSet("at") && c.IsSet("backup"):
		err = misuse(c, "--at and --backup exclude each other")
	case c.IsSet("at"):
		at, err := backup.ParseTime(c.String("at"), time.Now())
		if err != nil {
			return opts, &cliError{err, "write it as " + timeForms}
		}
		opts.At = &at
	}
	return opts, err
}

func runRestore(c *cli.Context) error {
	began := time.Now()
	opts, err := restoreOptions(c)
	if err != nil {
		return err
	}
	loader.LimitMemory()
	restored, err := backup.Restore(c.Context, opts)
	switch {
	case errors.Is(err, backup.ErrNotEmpty), errors.Is(err, kv.ErrDirLocked):
		return &cliError{err, "pass a --dir that is empty or does not exist; restore never replaces data"}
	case errors.Is(err, backup.ErrNotHeld):
		return &cliError{err, `"cairn backup list" shows what it holds; with no options, restore takes the latest state`}
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted; nothing was restored")
	case err != nil:
		return explainBackupError(err)
	}

	moment := "as of " + restored.Time.String()
	if restored.Before != nil {
		moment = "as of just before the " + restored.Before.String()
	}
	text := fmt.Sprintf("restored %s into %s, %s\nit took %v, for %s of tables and %s of journal\n", counted(restored.Keys, "key", "keys"),
		opts.Store.Dir, moment, progress.Elapsed(time.Since(began)), progress.Size(restored.TableBytes), progress.Size(restored.JournalBytes))
	if after := restored.After; after != nil {
		text += fmt.Sprintf("that is after the %v; --at %v stops short of it\n", after, after.Time)
	}
	if int64(restored.Databases) > settings.New().Values().Databases {
		text += fmt.Sprintf("database %d holds keys, so serve it with --databases %d or more\n", restored.Databases-1, restored.Databases)
	}
	if restored.Mode == kv.ModeName(true) {
		text += clusterAdvice
	}
	return report(c, restored, text)
}
