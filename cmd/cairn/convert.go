package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/convert"
	"github.com/cairndb/cairn/tools/progress"
)

func convertCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "convert",
		Usage:     "rewrite a stopped store for cluster mode, or for standalone mode",
		UsageText: "cairn convert --dir DATA --to cluster|standalone [--json]",
		Description: `Cluster mode stores keys by hash slot, and has only database 0. The new store is built beside
the old, so the disk needs room for both. If that fails or is killed, DATA holds what it held before.
To take only some slots, use "cairn export" and "cairn import --slots".

Examples:
  cairn convert --dir /var/lib/cairn --to cluster
  cairn convert --dir /var/lib/cairn --to standalone`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "convert the store in the folder `DATA`"},
			&cli.StringFlag{Name: "to", Usage: "the mode to convert it to: `cluster|standalone`"},
		},
		Action: runConvert,
	})
}

func runConvert(c *cli.Context) error {
	dir, mode, began := c.String("dir"), strings.ToLower(c.String("to")), time.Now()
	slotted := mode == kv.ModeName(true)
	switch {
	case dir == "" || mode == "" || c.NArg() > 0:
		return misuse(c, "convert takes --dir, the data folder, and --to cluster or --to standalone")
	case mode != kv.ModeName(slotted):
		return misuse(c, fmt.Sprintf("--to is cluster or standalone, not %q", c.String("to")))
	}
	folder, err := lockStore(dir)
	if errors.Is(err, kv.ErrDirLocked) {
		return &cliError{err, "stop the server first"}
	} else if err != nil {
		return explainStoreError(err)
	}
	defer func() { _ = folder.Close() }() // Only its lock is left.
	loader.LimitMemory()
	result, err := convert.Run(c.Context, folder, slotted, c.App.ErrWriter)
	switch _, elsewhere := errors.AsType[*dataset.DatabaseError](err); {
	case err != nil && c.Err() != nil:
		return errInterrupted
	case elsewhere:
		return &cliError{fmt.Errorf("cannot convert %s:\n%w", dir, err), "serve it standalone, and MOVE those keys to database 0 or FLUSHDB them; nothing was changed"}
	case err != nil:
		return explainTransferError(fmt.Errorf("cannot convert %s: %w", dir, err))
	case !result.Converted:
		return report(c, result, fmt.Sprintf("%s is stored for %s mode already; nothing was changed\n", dir, mode))
	}
	return report(c, result, fmt.Sprintf("converted %s in %s for %s mode in %v\n",
		counted(result.Keys, "key", "keys"), dir, mode, progress.Elapsed(time.Since(began))))
}

// clusterAdvice ends the summary of a job that has made a store for cluster mode.
const clusterAdvice = "it is stored for cluster mode, so serve it with --cluster-enabled yes\n"
