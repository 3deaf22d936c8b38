package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/kv"
)

func repairCommand() *cli.Command {
	const fix = `see "cairn repair --help"`
	return &cli.Command{
		Name:      "repair",
		Usage:     "make a store with a damaged journal start again",
		UsageText: "cairn repair [--dir DIR]",
		Description: `Cuts the journal at the damage, so the data is as it was at that moment, and says what is lost.
The journal as it was is kept in the folder. A sound journal is left alone. The server must not be running.

Examples:
  cairn repair --dir /var/lib/cairn`,
		Flags:        []cli.Flag{&cli.StringFlag{Name: "dir", Value: "./data", Usage: "the data `folder`"}},
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return &cliError{err, fix} },
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 {
				return &cliError{fmt.Errorf("unexpected argument %q", c.Args().First()), "name the folder with --dir"}
			}
			folder, err := kv.LockFolder(c.String("dir"))
			if err != nil {
				return explainStoreError(fmt.Errorf("cannot open %s: %w", c.String("dir"), err))
			}
			repair, err := kv.RepairJournal(folder)
			if err = errors.Join(err, folder.Close()); err != nil {
				return explainStoreError(err)
			}
			_, err = fmt.Fprint(c.App.Writer, describeRepair(repair))
			return err
		},
	}
}

func describeRepair(r *kv.Repair) string {
	if r == nil {
		return "The journal is sound, and nothing was changed. \"cairn check\" looks at the tables.\n"
	}
	when := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }
	kept, lost := "the last checkpoint", "no later write was found"
	if r.KeptMs != 0 {
		kept = when(r.KeptMs)
	}
	if r.LostBytes > 0 {
		lost = fmt.Sprintf("%d bytes of later writes", r.LostBytes)
		if r.LostMs != 0 {
			lost += ", the last from " + when(r.LostMs)
		}
	}
	return fmt.Sprintf("Found: %v\nKept:  all writes up to %s (offset %d)\nLost:  %s\n"+
		"The journal as it was is in %s, which you may delete.\nThe server can start now. Replicas and backups will copy the data afresh.\n",
		r.Damage, kept, r.End, lost, r.Aside)
}
