package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/cmd/internal/process"
	"github.com/cairndb/cairn/cmd/internal/server"
	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:        "serve",
		Usage:       "run the server",
		UsageText:   "cairn serve [redis.conf] [-] [--directive value...]",
		Description: serveHelp(),
		// Directives are not flags: they may follow a file, and take several values.
		SkipFlagParsing: true,
		HideHelp:        true,
		Action:          serve,
	}
}

func serveHelp() string {
	lines := []string{"Settings are given as to redis-server. Those on the command line override the file's, and - reads more from standard input.", "", "Settings and their defaults:"}
	for _, s := range settings.Table() {
		if !s.Inert {
			lines = append(lines, fmt.Sprintf("  --%-38s%q", s.Name, s.Default))
		}
	}
	return strings.Join(lines, "\n") + `

maxmemory is the process's RAM budget and never deletes data; 0 means a quarter of the memory.
docs/configuration.md explains each setting, and docs/cluster.md how to set up a cluster.

Examples:
  cairn serve --dir /var/lib/cairn --maxmemory 2gb
  cairn serve --bind 127.0.0.1 ::1 --port 6380
  cairn serve /etc/cairn/redis.conf --appendfsync always
  cairn serve --port 7001 --dir node1 --cluster-enabled yes --cluster-etcd 10.0.0.1:2379,10.0.0.2:2379,10.0.0.3:2379`
}

// isNamedRedis reports whether the program was put in the place of Redis's or Valkey's server.
func isNamedRedis(program string) bool {
	return slices.Contains([]string{"redis-server", "valkey-server"}, filepath.Base(program))
}

// implyServe lets the program take redis-server's arguments with no command before them.
func implyServe(app *cli.App, args []string) []string {
	first := ""
	if len(args) > 1 {
		first = args[1]
	}
	_, err := os.Stat(first)
	isFile := err == nil || strings.ContainsAny(first, "./")
	isOption := first == "-" || strings.HasPrefix(first, "--") && first != "--help" && first != "--version"
	if app.Command(first) != nil || first == "help" || !isFile && !isOption && !isNamedRedis(args[0]) {
		return args
	}
	return slices.Concat(args[:1], []string{"serve"}, args[1:])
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
			if isNamedRedis(os.Args[0]) { // Scripts look for "v=".
				_, err := fmt.Fprintf(c.App.Writer, "Cairn server v=%s cairn=%s\n", commands.RedisVersion, commands.Version)
				return err
			}
			cli.ShowVersion(c)
			return nil
		}
	}
	var piped bytes.Buffer
	source := settings.Source{Args: args, Stdin: io.TeeReader(c.App.Reader, &piped)}
	if isNamedRedis(os.Args[0]) {
		source.Dir = "."
	}
	registry, err := source.Load()
	if err != nil {
		return &cliError{err, `correct or remove what is named above; "cairn serve --help" lists the settings`}
	}
	server.ChooseDir(registry)
	conf := registry.Values()
	if process.MustDetach(conf) {
		return process.Detach(c.Context, slices.Concat([]string{os.Args[0], "serve"}, args), &piped, c.App.ErrWriter)
	}
	if conf.Process.LogFile+conf.Clients.UnixSocket != "" {
		_ = os.MkdirAll(conf.Dir, 0o700) // Those may lie in it. Opening the store reports a failure.
	}
	log, err := process.OpenLog(registry, c.App.ErrWriter)
	if err != nil {
		return &cliError{err, `create its folder and let this user write there, or pass --logfile ""`}
	}
	process.ReportSettings(registry, log)
	if err = runServer(c.Context, registry, log); err != nil && conf.Process.LogFile != "" {
		log.Error("the server has failed", "error", err)
	}
	return err
}

func runServer(ctx context.Context, registry *settings.Registry, log *slog.Logger) error {
	conf := registry.Values()
	listeners, err := server.ListenAll(conf, inheritedUmask)
	if err != nil {
		return &cliError{err, listenFix(err)}
	}
	service := &process.Service{Conf: conf, Log: log}
	defer service.Close()
	return explainServeError(server.Run(ctx, server.Config{Settings: registry, Listeners: listeners, Log: log, OwnsProcess: true, Service: service}))
}

func listenFix(err error) string {
	switch _, isPort := errors.AsType[*server.ListenError](err); {
	case errors.Is(err, server.ErrNowhere):
		return "give a port or a tls-port with addresses to bind, or a unixsocket"
	case !isPort:
		return "pass a --unixsocket that is not in use, in a folder which this user can write to"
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
	mode, _ := errors.AsType[*kv.ModeError](err)
	switch {
	case mode != nil && mode.Slotted:
		return &cliError{err, "to serve it as a cluster's node instead, pass --cluster-enabled yes and its other cluster settings"}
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
