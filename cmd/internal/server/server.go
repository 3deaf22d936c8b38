// Package server runs Cairn on the network: it opens and recovers the store,
// accepts connections, carries their bytes to and from the command engine, and
// stops it all cleanly.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cairndb/cairn/cmd/internal/metrics"
	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/expire"
	"github.com/cairndb/cairn/kv"
)

const (
	// scriptPoll is how often a stopping server looks whether a script is holding it up.
	scriptPoll = 50 * time.Millisecond
)

// Config is what Run needs.
type Config struct {
	Settings  *settings.Registry
	Listeners []net.Listener // of TCP or Unix sockets; Run closes them
	Log       *slog.Logger
	// OwnsProcess lets the store set the Go runtime's memory limit.
	OwnsProcess bool
	// Service, if there is one, is told when clients can connect, and when a stop begins.
	Service interface {
		Ready()
		Stopping()
	}
}

type server struct {
	engine  *commands.Server
	log     *slog.Logger
	dir     string
	running sync.WaitGroup // accept loops and connections

	settings *settings.Registry
	ledger   *ledger
	loops    *loops
	spools   *spoolPlace
	refusals handshakeFailures
	refusing chan struct{} // has a token for each TLS client that is being turned away

	mu       sync.Mutex
	conns    map[*conn]struct{}
	stopping bool
}

// Run serves until ctx ends or a client sends SHUTDOWN. When it returns nil,
// every write is in the store and there is nothing to replay, unless a script
// would not end: then the store is left open, and the process must exit.
func Run(ctx context.Context, config Config) error {
	defer closeListeners(config.Listeners)
	conf, log := config.Settings.Values(), config.Log
	log.Info("starting", "version", commands.Version, "dir", conf.Dir, "maxmemory", fmt.Sprintf("%dmb", conf.MaxMemory>>20))

	users, usersErr := commands.ReadUsers(conf)
	names, err := commands.ReadNames(conf)
	if err = errors.Join(usersErr, err); err != nil {
		return err
	}
	endpoints, err := metrics.Listen(conf.MetricsAddr, conf.PprofAddr)
	if err != nil {
		return err
	}
	defer endpoints.Close()
	began := time.Now()
	folder, err := kv.LockFolder(conf.Dir)
	if err != nil {
		return &StoreError{"open", conf.Dir, err}
	}
	unlock := sync.OnceFunc(func() { _ = folder.Close() }) // The lock ends with the process at the latest.
	defer unlock()
	if err := refuseStrayNode(folder, conf); err != nil {
		return &StoreError{"open", conf.Dir, err}
	}
	first, err := findImport(folder, conf, log)
	if err != nil {
		return err
	}
	store, err := kv.Open(kv.Options{
		Folder: folder, Provisional: first.source != nil, Databases: int(conf.Databases), MemoryBytes: conf.MaxMemory, MaxDiskBytes: conf.Disk.MaxBytes,
		Slotted: conf.Cluster.Enabled, Sync: conf.AppendFsync, OwnsProcess: config.OwnsProcess, Logger: log,
	})
	if err != nil {
		return &StoreError{"open", conf.Dir, err}
	}
	engine := commands.NewServer(store, config.Settings)
	engine.Log = log
	engine.SetUsers(users)
	engine.SetNames(names)
	if err := engine.Recover(); err != nil {
		store.Abandon() // A checkpoint now would mark the rest of the journal as applied.
		return &StoreError{"recover", conf.Dir, err}
	}
	runImport := first.begin(engine, store)
	if err := engine.OpenCluster(config.Listeners); err != nil {
		return errors.Join(err, store.Close())
	}
	sweeper := expire.Start(store)
	engine.Sweeper = sweeper
	if engine.ClientCapacity = kv.SpareFiles(); engine.ClientCapacity < conf.MaxClients {
		log.Warn("the limit on open files allows fewer clients than maxclients; raise it with ulimit -n", "clients", engine.ClientCapacity)
	}

	loops, err := newLoops(store.Settle)
	if err != nil {
		engine.StopCluster()
		engine.StopReplication()
		sweeper.Stop()
		return errors.Join(fmt.Errorf("cannot create an event loop: %w", err), store.Close())
	}
	s := &server{engine: engine, loops: loops, log: log, dir: conf.Dir, conns: map[*conn]struct{}{}}
	addrs := s.listen(config)
	s.running.Go(engine.Sample)
	endpoints.Watch(engine)
	defer context.AfterFunc(ctx, func() { engine.ShutdownAs(stopFor(ctx, config.Settings.Values())) })()
	loaded, importErr := runImport()
	if loaded {
		engine.StartSaving()
		engine.StartCluster()
		log.Info("ready to accept connections", "addresses", addrs, "after", time.Since(began).Round(time.Millisecond))
	} else {
		engine.Shutdown()
	}

	<-engine.ShuttingDown()
	log.Info("stopping")
	endpoints.Watch(nil)
	closeListeners(config.Listeners)
	engine.AwaitReplicas()
	if !s.stopConns() {
		store.SyncJournal()
		log.Warn("stopped in the middle of a script, whose writes are dropped; the next start replays the journal")
		return nil
	}
	// Sockets close last, so a client that waits on SHUTDOWN finds the folder free.
	defer s.closeConns()
	defer unlock()
	engine.StopCluster()
	engine.StopReplication()
	sweeper.Stop()
	saveErr := errors.Join(engine.StopSaving(), loops.close())
	if err := store.Close(); err != nil {
		return &StoreError{"close", conf.Dir, err}
	}
	log.Info("stopped")
	return errors.Join(importErr, saveErr)
}

// refuseStrayNode keeps a cluster's node from serving standalone, as it would if its store were empty. Its clients'
// writes would then go unrouted and unfenced.
func refuseStrayNode(folder *kv.Folder, conf *settings.Values) error {
	if _, err := os.Stat(filepath.Join(conf.Dir, cluster.FileName)); err != nil || conf.Cluster.Enabled {
		return nil
	}
	slotted, err := folder.Slotted()
	if err == nil && slotted {
		return &kv.ModeError{Dir: conf.Dir, Slotted: true}
	}
	return err
}

// stopFor returns how to stop once ctx has ended. Package signal names the signal only in the text of the cause.
func stopFor(ctx context.Context, conf *settings.Values) settings.Stop {
	if strings.Contains(context.Cause(ctx).Error(), os.Interrupt.String()) {
		return conf.Process.OnInterrupt
	}
	return conf.Process.OnTerminate
}

// StoreError is a failure to open, recover or close the store.
type StoreError struct {
	Op, Dir string
	Err     error
}

func (e *StoreError) Error() string { return fmt.Sprintf("cannot %s %s: %v", e.Op, e.Dir, e.Err) }

func (e *StoreError) Unwrap() error { return e.Err }

// stopConns lets each connection finish the commands in hand, and waits for them all.
// It gives up, and returns false, if a script runs too long.
func (s *server) stopConns() bool {
	s.mu.Lock()
	s.stopping = true
	for c := range s.conns {
		c.stop()
	}
	s.mu.Unlock()

	stopped := make(chan struct{})
	go func() {
		s.running.Wait()
		close(stopped)
	}()
	for !s.engine.HeldByScript() {
		select {
		case <-stopped:
			return true
		case <-time.After(scriptPoll):
		}
	}
	return false
}

func (s *server) closeConns() {
	for c := range s.conns {
		c.hangUp()
	}
}
