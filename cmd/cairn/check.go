package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/check"
	"github.com/cairndb/cairn/tools/progress"
)

func checkCommand() *cli.Command {
	return job(&cli.Command{
		Name:      "check",
		Usage:     "verify a stopped store's checksums and invariants",
		UsageText: "cairn check --dir DATA [--json]",
		Description: `It reads every block of the tables, every frame of the journal, and every key with its
indexes. It changes nothing, and exits with status 1 if it finds damage.
To check a running server, restore a backup of it and check that.

Examples:
  cairn check --dir /var/lib/cairn
  cairn restore --dir /tmp/trial /backups/cairn && cairn check --dir /tmp/trial`,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "dir", Usage: "check the store in the folder `DATA`"}},
		Action: runCheck,
	})
}

// job completes a command that prints its result with report.
func job(command *cli.Command) *cli.Command {
	command.Flags = append(command.Flags, &cli.BoolFlag{Name: "json", Usage: "print the result as JSON", DisableDefaultText: true})
	command.HideHelpCommand = true
	command.OnUsageError = func(c *cli.Context, err error, _ bool) error { return misuse(c, err.Error()) }
	return command
}

// report prints a job's result, as one line of JSON if that was asked for.
func report[T any](c *cli.Context, result T, text string) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(result)
	}
	_, err := fmt.Fprint(c.App.Writer, text)
	return err
}

// lockStore locks a folder that must hold a store. It creates nothing.
func lockStore(dir string) (*kv.Folder, error) {
	noStore := &cliError{fmt.Errorf("%s holds no Cairn store", dir), "pass the --dir that the server runs with"}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, noStore
	}
	folder, err := kv.LockFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", dir, err)
	}
	found, err := folder.HasStore()
	if err == nil && !found {
		err = noStore
	}
	if err != nil {
		_ = folder.Close() // The refusal says more.
		return nil, err
	}
	return folder, nil
}

func runCheck(c *cli.Context) error {
	dir, began := c.String("dir"), time.Now()
	if dir == "" || c.NArg() > 0 {
		return misuse(c, "check takes --dir, the data folder, and nothing else")
	}
	folder, err := lockStore(dir)
	if errors.Is(err, kv.ErrDirLocked) {
		return &cliError{err, "stop the server, or restore a backup of it and check that"}
	} else if err != nil {
		return explainStoreError(err)
	}
	defer func() { _ = folder.Close() }() // Only its lock is left.
	loader.LimitMemory()
	found, err := check.Run(c.Context, folder, kv.Options{MemoryBytes: loader.ToolOptions(c.App.ErrWriter).Store.MemoryBytes}, c.App.ErrWriter)
	if err != nil {
		return explainStoreError(fmt.Errorf("cannot check %s: %w", dir, err))
	}
	if found.OK {
		return report(c, found, fmt.Sprintf("%s is sound: checked %s and %s in %v\n",
			dir, counted(found.Keys, "key", "keys"), progress.Size(found.Bytes), progress.Elapsed(time.Since(began))))
	}
	damage := fmt.Errorf("%s is damaged:\n  %s", dir, strings.Join(found.Problems, "\n  "))
	return errors.Join(report(c, found, ""), &cliError{damage, `use "cairn restore" or a replica to get a sound store; "cairn repair" cuts off a damaged journal`})
}
