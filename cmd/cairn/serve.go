package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/cmd/internal/server"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:        "serve",
		Usage:       "run the server",
		UsageText:   "cairn serve [redis.conf] [--directive value...]",
		Description: serveHelp(),
		// Directives are not flags: they may follow a file, and take several values.
		SkipFlagParsing: true,
		HideHelp:        true,
		Action:          serve,
	}
}

func serveHelp() string {
	lines := []string{"Settings are given as to redis-server. Those on the command line override the file's.", "", "Settings and their defaults:"}
	for _, s := range settings.Table() {
		if !s.Inert {
			lines = append(lines, fmt.Sprintf("  --%-27s%q", s.Name, s.Default))
		}
	}
	return strings.Join(lines, "\n") + `

maxmemory is the process's RAM budget and never deletes data; 0 means a quarter of the memory.
docs/configuration.md explains each setting.

Examples:
  cairn serve --dir /var/lib/cairn --maxmemory 2gb
  cairn serve --bind 127.0.0.1 ::1 --port 6380
  cairn serve /etc/cairn/redis.conf --appendfsync always`
}

func serve(c *cli.Context) error {
	args := c.Args().Slice()
	for i, arg := range args {
		// After a directive's name, it would be that directive's value.
		if i > 0 && strings.HasPrefix(args[i-1], "--") {
			continue
		}
		switch arg {
		case "--help", "-h":
			cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command)
			return nil
		case "--version", "-v":
			cli.ShowVersion(c)
			return nil
		}
	}
	registry, err := settings.Load(args...)
	if err != nil {
		return &cliError{err, `correct or remove what is named above; "cairn serve --help" lists the settings`}
	}
	server.ChooseDir(registry)
	conf := registry.Values()
	listeners, err := server.Listen(conf.Bind, conf.Port)
	if err != nil {
		return &cliError{err, listenFix(err)}
	}
	log := slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
	return explainServeError(server.Run(c.Context, server.Config{Settings: registry, Listeners: listeners, Log: log, OwnsProcess: true}))
}

func listenFix(err error) string {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return "stop the program that is using the port, or pass a different --port"
	case errors.Is(err, fs.ErrPermission):
		return "pass a --port of 1024 or more"
	}
	return "pass addresses of this machine, such as --bind 127.0.0.1"
}

func explainStoreError(err error) error {
	_, newer := errors.AsType[*kv.FormatError](err)
	_, damaged := errors.AsType[*kv.JournalDamage](err)
	switch {
	case damaged:
		return &cliError{err, `restore a backup, or run "cairn repair --dir DIR" on this folder: it gives up the writes from the damage on, and keeps a copy of them`}
	case errors.Is(err, syscall.ENOSPC):
		return &cliError{err, "free some space on that file system; nothing is lost"}
	case errors.Is(err, kv.ErrDirLocked):
		return &cliError{err, "stop the server that is using it, or pass a different --dir"}
	case newer:
		return &cliError{err, "run the newer Cairn that wrote it, or pass a different --dir"}
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EROFS):
		return &cliError{err, "pass a --dir that is a folder which this user can write to"}
	}
	return err
}
