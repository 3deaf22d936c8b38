package commands

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/glob"
)

const adminFlags = Admin | NoScript | Loading | Stale

var _ = register(Spec{Name: "config", Arity: -2, Summary: "Read and change settings.", Subcommands: []Spec{
	{Name: "get", Arity: -3, Flags: adminFlags, Usage: "<pattern> ...",
		Summary:     "Return the settings whose names match.",
		Differences: "Some [settings](configuration.md) have no effect. A `maxmemory` of 0 shows as the budget in force.", Session: configGet},
	{Name: "set", Arity: -4, Flags: adminFlags, Usage: "<name> <value> ...",
		Summary: "Change settings, all or none.", Differences: "`bind`, `port`, `tls-port` and `dir` cannot be changed.", Session: configSet},
	{Name: "rewrite", Arity: 2, Flags: adminFlags,
		Summary: "Save the settings in the file that the server started from.", Differences: "Only the lines whose values have changed are touched.", Session: configRewrite},
	{Name: "resetstat", Arity: 2, Flags: adminFlags,
		Summary: "Clear the counters that INFO shows.", Session: configResetStat},
}})

func configGet(s *Session, args Args, out *Reply) error {
	var found []settings.Pair
	shown, all := map[string]bool{}, sync.OnceValue(s.settings.All)
	show := func(pair settings.Pair) {
		if name := strings.ToLower(pair.Name); !shown[name] {
			found, shown[name] = append(found, pair), true
		}
	}
	for _, pattern := range args[2:] {
		if !bytes.ContainsAny(pattern, "*?[") {
			// Redis repeats a plain name in the case in which it was asked for.
			if value, ok := s.settings.Get(string(pattern)); ok {
				show(settings.Pair{Name: string(pattern), Value: value})
			}
			continue
		}
		for _, pair := range all() {
			if glob.MatchFold(pattern, []byte(pair.Name)) {
				show(pair)
			}
		}
	}
	out.Map(len(found))
	for _, pair := range found {
		writeTextField(out, pair.Name, pair.Value)
	}
	return nil
}

func configSet(s *Session, args Args, out *Reply) error {
	if len(args)%2 != 0 {
		return errSyntax
	}
	var pairs []settings.Pair
	for pair := range slices.Chunk(args[2:], 2) {
		pairs = append(pairs, settings.Pair{Name: string(pair[0]), Value: string(pair[1])})
	}
	set := s.settings.Set
	if s.hasAccess(s.settings.Values().Clients.EnableProtected) {
		set = s.settings.SetProtected
	}
	if err := set(pairs...); err != nil {
		return Error("ERR " + err.Error())
	}
	s.server.followRequirePass()
	out.OK()
	return nil
}

func configRewrite(s *Session, _ Args, out *Reply) error {
	err := s.settings.Rewrite(func(values *settings.Values) {
		for _, hook := range rewriteHooks {
			hook(s.server, values)
		}
	})
	switch {
	case errors.Is(err, settings.ErrNoFile):
		return Error("ERR The server is running without a config file")
	case err != nil:
		s.server.Log.Warn("CONFIG REWRITE failed", "error", err)
		return Error("ERR Rewriting config file: " + err.Error())
	}
	s.server.Log.Info("saved the settings", "file", s.settings.Values().File)
	out.OK()
	return nil
}

// A settingsHook puts into effect what CONFIG SET has changed, as a settings.Watcher does.
type settingsHook func(srv *Server, before, after *settings.Values) error

var settingsHooks []settingsHook

func onSettingsChange(hook settingsHook) struct{} {
	settingsHooks = append(settingsHooks, hook)
	return struct{}{}
}

// rewriteHooks add, to the copy of the settings that CONFIG REWRITE saves, what the server keeps elsewhere.
var rewriteHooks []func(*Server, *settings.Values)

func onRewrite(hook func(*Server, *settings.Values)) struct{} {
	rewriteHooks = append(rewriteHooks, hook)
	return struct{}{}
}

// watchSettings has CONFIG SET take effect on this server.
func (srv *Server) watchSettings() {
	for _, hook := range settingsHooks {
		srv.settings.Watch(func(before, after *settings.Values) error { return hook(srv, before, after) })
	}
}

var _ = onSettingsChange(func(srv *Server, before, after *settings.Values) error {
	if after.MaxMemory != before.MaxMemory {
		srv.store.SetMemory(after.MaxMemory)
	}
	if after.AppendFsync != before.AppendFsync {
		srv.store.SetSync(after.AppendFsync)
	}
	if after.Disk != before.Disk {
		srv.store.SetDiskPolicy(after.Disk)
	}
	srv.tracking.applyLimits(after)
	return nil
})

func configResetStat(s *Session, _ Args, out *Reply) error {
	s.server.stats.reset(s.server.store.Stats())
	s.server.scripting.cache.ResetStats()
	s.server.access.log.ResetCounts()
	s.server.slowlog.resetTallies()
	s.server.sampler.reset()
	p := &s.server.primary
	zeroCounters(&p.fullSyncs, &p.partialSyncs, &p.refusedPartialSyncs, &p.outputBytes, &s.server.replica.inputBytes)
	out.OK()
	return nil
}
