package settings

import (
	"math"
	"strconv"
	"strings"
)

// Visibility is the settings of SLOWLOG, LATENCY and the HTTP endpoints.
type Visibility struct {
	SlowlogLogSlowerThan    int64 // in microseconds
	SlowlogMaxLen           int64
	SlowlogMaxArgs          int64
	SlowlogMaxArgBytes      int64
	LatencyMonitorThreshold int64 // in milliseconds
	LatencyTracking         bool
	LatencyPercentiles      []float64
	MetricsAddr, PprofAddr  string
}

var _ = add("Monitoring",
	Setting{
		Name: "slowlog-log-slower-than", Default: "10000",
		value: integer(-1, math.MaxInt64, func(v *Values) *int64 { return &v.SlowlogLogSlowerThan }),
		Doc:   "The microseconds from which a command enters SLOWLOG, or -1 for never.",
	},
	Setting{
		Name: "slowlog-max-len", Default: "128",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.SlowlogMaxLen }),
		Doc:   "How many entries SLOWLOG keeps.",
	},
	Setting{
		Name: "slowlog-entry-max-argc", Default: "32",
		value: integer(2, math.MaxInt32, func(v *Values) *int64 { return &v.SlowlogMaxArgs }),
		Doc:   "How many arguments an entry keeps.",
	},
	Setting{
		Name: "slowlog-entry-max-string-len", Default: "128",
		value: size(1, func(v *Values) *int64 { return &v.SlowlogMaxArgBytes }),
		Doc:   "How many bytes of each it keeps.",
	},
	Setting{
		Name: "latency-monitor-threshold", Default: "0",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.LatencyMonitorThreshold }),
		Doc:   "The milliseconds from which LATENCY records a spike, or 0 for never.",
	},
	Setting{
		Name: "latency-tracking", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.LatencyTracking }),
		Doc:   "Keep a histogram of each command's durations, for LATENCY HISTOGRAM, INFO and `metrics-addr`.",
	},
	Setting{
		Name: "latency-tracking-info-percentiles", Default: "50 99 99.9", list: true,
		value: typed(func(v *Values) *[]float64 { return &v.LatencyPercentiles }, formatPercentiles, parsePercentiles),
		Doc:   "The percentiles that INFO's `latencystats` section shows.",
	},
	Setting{
		Name: "metrics-addr", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.MetricsAddr }),
		Doc:   "Cairn's own. An address such as `127.0.0.1:9121` on which to serve [`/metrics` and `/healthz`](monitoring.md#prometheus), with no password. Empty means off.",
	},
	Setting{
		Name: "pprof-addr", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.PprofAddr }),
		Doc:   "Cairn's own. An address such as `127.0.0.1:6060` on which to serve Go's profiles under `/debug/pprof/`, with no password. Empty means off.",
	},
)

func formatPercentiles(percentiles []float64) string {
	texts := make([]string, len(percentiles))
	for i, p := range percentiles {
		texts[i] = strconv.FormatFloat(p, 'f', -1, 64)
	}
	return strings.Join(texts, " ")
}

func parsePercentiles(text string) (percentiles []float64, _ error) {
	for word := range strings.FieldsSeq(text) {
		p, err := strconv.ParseFloat(word, 64)
		switch {
		case err != nil || math.IsNaN(p):
			return nil, sentenceError("Invalid latency-tracking-info-percentiles parameters")
		case p < 0 || p > 100:
			return nil, sentenceError("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
		}
		percentiles = append(percentiles, p)
	}
	return percentiles, nil
}
