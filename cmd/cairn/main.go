// Command cairn is a Redis server for data larger than memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/kv"
)

// inheritedUmask is the one that the process started with.
var inheritedUmask fs.FileMode

func main() {
	// Every file is for its owner only, also those that Pebble creates.
	inheritedUmask = fs.FileMode(syscall.Umask(0o077))
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals) // A second signal ends the process at once, which loses nothing.
	os.Exit(run(ctx, hideSecrets(os.Args), os.Stdout, os.Stderr))
}

// run returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := &cli.App{
		Name:    "cairn",
		Usage:   "a Redis server for data larger than memory",
		Version: fmt.Sprintf("%s (Redis %s)", commands.Version, commands.RedisVersion),
		Description: `Examples:
  cairn serve
  cairn serve --dir /var/lib/cairn --maxmemory 2gb
  cairn /etc/redis/redis.conf --port 6380
  cairn import --dir /var/lib/cairn dump.rdb
  cairn export --from 127.0.0.1:6379 dump.rdb
  cairn backup --from 127.0.0.1:6379 /backups/cairn
  cairn serve --help`,
		Commands: []*cli.Command{
			serveCommand(), keepOwner(importCommand()), keepOwner(exportCommand()), keepOwner(backupCommand()),
			keepOwner(restoreCommand()), keepOwner(convertCommand()), checkCommand(), keepOwner(repairCommand()), completionCommand(),
		},
		Writer:    stdout,
		ErrWriter: stderr,
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return cli.ShowAppHelp(c)
			}
			return &cliError{fmt.Errorf("unknown command %q", c.Args().First()), usageFix}
		},
		OnUsageError:   func(_ *cli.Context, err error, _ bool) error { return &cliError{err, usageFix} },
		ExitErrHandler: func(*cli.Context, error) {},
	}
	err := app.RunContext(ctx, flagsFirst(app.Commands, implyServe(app, args)))
	if err == nil {
		return 0
	}
	message := "cairn: " + strings.ReplaceAll(err.Error(), "\n", "\ncairn: ")
	if known, ok := errors.AsType[*cliError](err); ok {
		message += "\n  fix: " + known.fix
	}
	_, _ = fmt.Fprintln(stderr, message) // There is nowhere else to report to.
	return 1
}

// keepOwner lets root run a command on the --dir of the server's user.
func keepOwner(command *cli.Command) *cli.Command {
	action := command.Action
	command.Action = func(c *cli.Context) error {
		handBack := kv.KeepOwner(c.String("dir"))
		return errors.Join(action(c), handBack())
	}
	return command
}

const usageFix = `start a server with "cairn serve [redis.conf] [--directive value...]", or see "cairn --help"`

// cliError is a failure with what the operator can do about it.
type cliError struct {
	error
	fix string
}
