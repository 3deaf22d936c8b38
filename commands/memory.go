package commands

import (
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var _ = register(Spec{Name: "memory", Arity: -2, Summary: "Inspect the use of memory.", Subcommands: []Spec{
	{Name: "usage", Arity: -3, Keys: keyAt(2), Flags: ReadOnly, Usage: "<key> [SAMPLES <count>]",
		Summary:     "Estimate the bytes that a key and its value take.",
		Differences: "The size is that of Cairn's layout before compression, in memory or on disk. SAMPLES is checked, but the estimate needs none.",
		Run:         memoryUsage},
	{Name: "stats", Arity: 2, Flags: keyless, Summary: "Return figures on the server's memory.",
		Differences: "`dataset.bytes` is the part of the data that is in RAM. Fields about Redis's own structures are left out, and some on the tiers are added.",
		Session:     memoryStats},
	{Name: "doctor", Arity: 2, Flags: keyless, Summary: "Report problems with memory.", Differences: "The text is Cairn's own.", Session: memoryDoctor},
	{Name: "purge", Arity: 2, Flags: keyless, Summary: "Collect garbage, and return free pages to the system.", Session: memoryPurge},
	{Name: "malloc-stats", Arity: 2, Flags: keyless, Summary: "Return the allocator's figures.", Differences: "They are the Go runtime's.", Session: memoryMallocStats},
}})

// usedMemory is what Cairn counts as used_memory: the data in RAM, and the cached scripts.
type usedMemory struct {
	total, dataset, peak int64
	scripts, functions   int64 // the second is part of the first
	peakAt               time.Time
}

func (srv *Server) usedMemory(store kv.Stats) (m usedMemory) {
	m.functions = srv.scripting.libraries.SourceBytes()
	m.dataset, m.scripts = store.HotBytes+store.CacheBytes, srv.scripting.cache.Stats().SourceBytes+m.functions
	m.total = m.dataset + m.scripts
	m.peak, m.peakAt = srv.sampler.peak(m.total)
	return m
}

// memoryFigures is all that INFO and MEMORY show.
type memoryFigures struct {
	usedMemory
	store kv.Stats

	rss                         int64 // 0 where the system does not say
	allocated, active, resident int64 // of Go's heap: in objects, in their spans, and held from the system
	clients                     int64 // in queued commands and waiting messages
}

func (srv *Server) measureMemory() memoryFigures {
	m := memoryFigures{store: srv.store.Stats(), rss: residentBytes()}
	m.usedMemory = srv.usedMemory(m.store)
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	m.allocated, m.active, m.resident = value(0), value(0)+value(1), value(2)-value(3)
	for _, s := range srv.listSessions() {
		m.clients += s.outbox.size() + s.readProfile().queuedBytes
	}
	return m
}

func residentBytes() int64 {
	var virtualPages, residentPages int64
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil { // Only Linux has this file.
		_, _ = fmt.Sscan(string(statm), &virtualPages, &residentPages) // A failure leaves 0.
	}
	return residentPages * int64(os.Getpagesize())
}

func ratio(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }

func infoMemory(srv *Server, r *infoReport) {
	m, conf := srv.measureMemory(), srv.settings.Values()
	r.size("used_memory", m.total)
	if m.rss > 0 {
		r.size("used_memory_rss", m.rss)
	}
	r.size("used_memory_peak", m.peak)
	r.number("used_memory_peak_time", m.peakAt.Unix())
	r.text("used_memory_peak_perc", fmt.Sprintf("%.2f%%", 100*ratio(m.total, m.peak)))
	r.number("used_memory_overhead", m.scripts)
	r.number("used_memory_dataset", m.dataset)
	r.text("used_memory_dataset_perc", fmt.Sprintf("%.2f%%", 100*ratio(m.dataset, m.total)))
	r.number("allocator_allocated", m.allocated)
	r.number("allocator_active", m.active)
	r.number("allocator_resident", m.resident)
	r.size("total_system_memory", settings.SystemMemory())
	libraries, functions := srv.scripting.libraries.Count()
	r.number("used_memory_scripts_eval", m.scripts-m.functions)
	r.number("number_of_cached_scripts", srv.scripting.cache.Stats().Scripts)
	r.number("number_of_functions", functions)
	r.number("number_of_libraries", libraries)
	r.number("used_memory_functions", m.functions)
	r.size("used_memory_scripts", m.scripts)
	r.size("maxmemory", conf.MaxMemory)
	r.text("maxmemory_policy", conf.Disk.Eviction.String())
	r.fraction("allocator_frag_ratio", ratio(m.active, m.allocated))
	r.number("allocator_frag_bytes", m.active-m.allocated)
	r.fraction("allocator_rss_ratio", ratio(m.resident, m.active))
	r.number("allocator_rss_bytes", m.resident-m.active)
	if m.rss > 0 {
		r.fraction("rss_overhead_ratio", ratio(m.rss, m.resident))
		r.number("rss_overhead_bytes", m.rss-m.resident)
		r.fraction("mem_fragmentation_ratio", ratio(m.rss, m.inUse()))
		r.number("mem_fragmentation_bytes", m.rss-m.inUse())
	}
	r.number("mem_not_counted_for_evict", 0)
	r.number("mem_replication_backlog", 0) // It is the journal, on disk.
	r.number("mem_clients_normal", m.clients)
	r.text("mem_allocator", "go")
	r.number("active_defrag_running", 0)
	r.number("lazyfree_pending_objects", 0)
	r.number("lazyfreed_objects", 0)
}

// inUse is the bytes that are allocated, which Redis measures fragmentation against.
func (m memoryFigures) inUse() int64 { return max(m.allocated, m.total) }

func memoryStats(s *Session, _ Args, out *Reply) error {
	m := s.server.measureMemory()
	var keys int64
	for db := range s.server.store.Databases() {
		size, _ := s.server.store.Size(db)
		keys += size
	}
	counts := []field[int64]{
		{"peak.allocated", m.peak}, {"total.allocated", m.total}, {"clients.normal", m.clients}, {"lua.caches", m.scripts - m.functions},
		{"functions.caches", m.functions},
		{"overhead.total", m.scripts}, {"keys.count", keys}, {"keys.bytes-per-key", min(keys, 1) * m.dataset / max(keys, 1)}, {"dataset.bytes", m.dataset},
		{"hot.bytes", m.store.HotBytes}, {"hot.dirty", m.store.DirtyBytes}, {"block-cache.bytes", m.store.CacheBytes},
		{"allocator.allocated", m.allocated}, {"allocator.active", m.active}, {"allocator.resident", m.resident},
		{"allocator-fragmentation.bytes", m.active - m.allocated}, {"allocator-rss.bytes", m.resident - m.active},
	}
	ratios := []field[float64]{
		{"dataset.percentage", 100 * ratio(m.dataset, m.total)}, {"peak.percentage", 100 * ratio(m.total, m.peak)},
		{"allocator-fragmentation.ratio", ratio(m.active, m.allocated)}, {"allocator-rss.ratio", ratio(m.resident, m.active)},
	}
	if m.rss > 0 {
		counts = append(counts, field[int64]{"fragmentation.bytes", m.rss - m.inUse()})
		ratios = append(ratios, field[float64]{"fragmentation", ratio(m.rss, m.inUse())})
	}
	out.Map(len(counts) + len(ratios))
	for _, f := range counts {
		writeIntField(out, f.name, f.value)
	}
	for _, f := range ratios {
		out.BulkString(f.name)
		out.Double(f.value)
	}
	return nil
}

type field[T int64 | float64] struct {
	name  string
	value T
}

func memoryDoctor(s *Session, _ Args, out *Reply) error {
	m, budget := s.server.measureMemory(), s.settings.Values().MaxMemory
	findings := shownLabels([]labelled{
		{"The process holds over 1.25 times maxmemory. Look for very big commands, MULTIs or scripts in SLOWLOG and CLIENT LIST.", ratio(m.rss, budget) > 1.25},
		{"Clients hold over a tenth of maxmemory in queued commands and unread messages. CLIENT LIST shows them, under multi-mem and omem.", m.clients > budget/10},
		{"Cached scripts take over a tenth of maxmemory. Pass values as arguments, and not in a script's text; SCRIPT FLUSH empties the cache.", m.scripts > budget/10},
		{"Over half of the hot tier is changes that wait for a checkpoint, so writers may be slowed. Raise maxmemory, or use a faster disk.", m.store.DirtyBytes > m.store.HotLimitBytes/2},
		{"maxmemory is over three quarters of the machine's memory, which leaves little to the page cache. Lower it.", ratio(budget, settings.SystemMemory()) > 0.75},
	})
	if len(findings) == 0 {
		out.Verbatim("No memory problem was found.\n")
	} else {
		out.Verbatim("- " + strings.Join(findings, "\n- ") + "\n")
	}
	return nil
}

func memoryPurge(_ *Session, _ Args, out *Reply) error {
	debug.FreeOSMemory()
	out.OK()
	return nil
}

func memoryMallocStats(_ *Session, _ Args, out *Reply) error {
	var samples []metrics.Sample
	for _, d := range metrics.All() {
		if d.Kind == metrics.KindUint64 && (strings.HasPrefix(d.Name, "/memory/") || strings.HasPrefix(d.Name, "/gc/")) {
			samples = append(samples, metrics.Sample{Name: d.Name})
		}
	}
	metrics.Read(samples)
	var text strings.Builder
	for _, sample := range samples {
		fmt.Fprintf(&text, "%s %d\n", sample.Name, sample.Value.Uint64())
	}
	out.Verbatim(text.String())
	return nil
}

func memoryUsage(tx *kv.Tx, args Args, out *Reply) error {
	for i := 3; i < len(args); i += 2 {
		if !args.Is(i, "samples") || i+1 == len(args) {
			return errSyntax
		}
		if samples, err := args.Int(i + 1); err != nil {
			return err
		} else if samples < 0 {
			return errSyntax
		}
	}
	if key := tx.Peek(args[2]); key.Exists() {
		out.Int(key.Size())
	} else {
		out.Null()
	}
	return nil
}
