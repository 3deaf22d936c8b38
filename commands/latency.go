package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairndb/cairn/commands/latency"
	"github.com/cairndb/cairn/commands/settings"
)

const latencyFlags = adminFlags | keyless

var _ = register(Spec{Name: "latency", Arity: -2, Summary: "Inspect latency.", Subcommands: []Spec{
	{Name: "latest", Arity: 2, Flags: latencyFlags, Summary: "Return each event's latest and longest spike.",
		Differences: "The events are `command` and `fast-command`, which include any wait for the disk, and Cairn's own `checkpoint-cut` and `journal-sync`.", Session: latencyLatest},
	{Name: "history", Arity: 3, Flags: latencyFlags, Usage: "<event>", Summary: "Return an event's spikes.", Session: latencyHistory},
	{Name: "graph", Arity: 3, Flags: latencyFlags, Usage: "<event>", Summary: "Draw an event's spikes.", Session: latencyGraph},
	{Name: "reset", Arity: -2, Flags: latencyFlags, Usage: "[<event> ...]", Summary: "Forget the given events, or all.", Session: latencyReset},
	{Name: "doctor", Arity: 2, Flags: latencyFlags, Summary: "Explain the spikes.", Differences: "The text is Cairn's own.", Session: latencyDoctor},
	{Name: "histogram", Arity: -2, Flags: latencyFlags, Usage: "[<command> ...]",
		Summary: "Return the distribution of the given commands' durations, or of all.", Session: latencyHistogram},
}})

// noteLatency records a spike, if it is one.
func (srv *Server) noteLatency(conf *settings.Values, event string, took time.Duration) {
	if conf.LatencyMonitorThreshold > 0 && took.Milliseconds() >= conf.LatencyMonitorThreshold {
		srv.spikes.Add(event, latency.Sample{UnixSeconds: time.Now().Unix(), Millis: took.Milliseconds()})
	}
}

// watchStoreDelays makes events of the store's own work.
func (srv *Server) watchStoreDelays() {
	srv.store.WatchDelays(func(event string, took time.Duration) { srv.noteLatency(srv.settings.Values(), event, took) })
}

// findEvent returns an event with no samples if there is none of that name.
func (srv *Server) findEvent(name []byte) latency.Event {
	for _, e := range srv.spikes.Events() {
		if e.Name == string(name) {
			return e
		}
	}
	return latency.Event{}
}

func latencyLatest(s *Session, _ Args, out *Reply) error {
	events := s.server.spikes.Events()
	out.Array(len(events))
	for _, e := range events {
		last := e.Samples[len(e.Samples)-1]
		out.Array(4)
		out.BulkString(e.Name)
		out.Int(last.UnixSeconds)
		out.Int(last.Millis)
		out.Int(e.MaxMillis)
	}
	return nil
}

func latencyHistory(s *Session, args Args, out *Reply) error {
	samples := s.server.findEvent(args[2]).Samples
	out.Array(len(samples))
	for _, sample := range samples {
		out.Array(2)
		out.Int(sample.UnixSeconds)
		out.Int(sample.Millis)
	}
	return nil
}

func latencyGraph(s *Session, args Args, out *Reply) error {
	e := s.server.findEvent(args[2])
	if e.Samples == nil {
		return Error(fmt.Sprintf("ERR No samples available for event '%s'", wholeExcerpt(args[2])))
	}
	out.Verbatim(e.Graph(time.Now().Unix()))
	return nil
}

func latencyReset(s *Session, args Args, out *Reply) error {
	out.Int(int64(s.server.spikes.Reset(argTexts(args[2:])...)))
	return nil
}

func latencyDoctor(s *Session, _ Args, out *Reply) error {
	events, conf := s.server.spikes.Events(), s.settings.Values()
	if events == nil && conf.LatencyMonitorThreshold == 0 {
		out.Verbatim("Latency monitoring is disabled. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n")
		return nil
	}
	if events == nil {
		out.Verbatim(fmt.Sprintf("No latency spike of %d ms or more has been recorded.\n", conf.LatencyMonitorThreshold))
		return nil
	}
	var text strings.Builder
	for i, e := range events {
		fmt.Fprintf(&text, "%d. %s\n", i+1, e.Summary(time.Now().Unix()))
	}
	text.WriteString("\n- SLOWLOG GET names the slow commands. Their times include waiting for locks and the disk.\n")
	if threshold := conf.SlowlogLogSlowerThan; threshold < 0 || threshold/1000 > conf.LatencyMonitorThreshold {
		text.WriteString("- The slow log may have missed them: lower slowlog-log-slower-than.\n")
	}
	if reads := s.server.store.DiskReads(); reads > 0 {
		fmt.Fprintf(&text, "- %d reads have gone to the disk. If INFO storage shows a low hit rate, raise maxmemory.\n", reads)
	}
	if s.server.findEvent([]byte("fast-command")).Samples != nil {
		text.WriteString("- Commands that are fast in themselves have waited: for a cold key, a script, a checkpoint that lags, or a busy machine.\n")
	}
	if s.server.findEvent([]byte("journal-sync")).Samples != nil {
		text.WriteString("- The disk has been slow to sync the journal. Replies wait for that only under appendfsync always.\n")
	}
	if s.server.findEvent([]byte("checkpoint-cut")).Samples != nil {
		text.WriteString("- The start of a checkpoint has held up all commands. It does little work, so look for a busy or swapping machine.\n")
	}
	out.Verbatim(text.String())
	return nil
}

func latencyHistogram(s *Session, args Args, out *Reply) error {
	var asked []*command
	for _, c := range s.server.names.namedCommands(args) {
		if c != nil {
			asked = append(append(asked, c), c.subcommands...)
		}
	}
	slices.SortFunc(asked, func(a, b *command) int { return cmp.Compare(a.fullName, b.fullName) })
	var body Reply
	body.SetProtocol(out.Protocol())
	shown := 0
	for _, c := range slices.Compact(asked) {
		if durations := s.server.stats.durations(c); durations.Count > 0 {
			body.BulkString(c.fullName)
			writeDistribution(&body, durations)
			shown++
		}
	}
	out.Map(shown)
	out.Raw(body.Bytes())
	return nil
}

func writeDistribution(out *Reply, durations *latency.Distribution) {
	var pairs []int64
	last := int64(0)
	for bound, count := range durations.Cumulative() {
		if count > last {
			pairs, last = append(pairs, bound.Microseconds(), count), count
		}
	}
	out.Map(2)
	writeIntField(out, "calls", durations.Count)
	out.BulkString("histogram_usec")
	out.Map(len(pairs) / 2)
	for _, n := range pairs {
		out.Int(n)
	}
}
