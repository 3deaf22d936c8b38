package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/conf"
	"github.com/cairndb/cairn/compat/num"
)

// OutputLimit bounds the bytes that wait for a client. Zero bytes means no bound.
type OutputLimit struct{ HardBytes, SoftBytes, SoftSeconds int64 }

// Exceeded reports whether a client for which so many bytes wait must be closed. It keeps
// in overSoft since when that client has been past the soft limit.
func (l *OutputLimit) Exceeded(bytes int64, overSoft *time.Time) bool {
	switch {
	case l.HardBytes > 0 && bytes >= l.HardBytes:
		return true
	case l.SoftBytes == 0 || bytes < l.SoftBytes:
		*overSoft = time.Time{}
	case overSoft.IsZero():
		*overSoft = time.Now()
	default:
		return time.Since(*overSoft).Seconds() > float64(l.SoftSeconds)
	}
	return false
}

// OutputLimits has a limit for each class of client.
type OutputLimits struct{ Normal, Replica, PubSub OutputLimit }

// outputLimits changes only the classes that are named.
var outputLimits = accessor{
	get: func(v *Values) string {
		format := func(l OutputLimit) string { return fmt.Sprint(l.HardBytes, l.SoftBytes, l.SoftSeconds) }
		all := v.OutputLimits
		return "normal " + format(all.Normal) + " slave " + format(all.Replica) + " pubsub " + format(all.PubSub)
	},
	set: func(v *Values, text string) error { return v.OutputLimits.set(strings.Fields(text)) },
	lines: func(v *Values) [][]string {
		line := func(class string, l OutputLimit) []string {
			return []string{class, conf.FormatBytes(l.HardBytes), conf.FormatBytes(l.SoftBytes), decimal(l.SoftSeconds)}
		}
		all := v.OutputLimits
		return [][]string{line("normal", all.Normal), line("replica", all.Replica), line("pubsub", all.PubSub)}
	},
}

// Redis words its refusals as sentences.
type sentenceError string

func (e sentenceError) Error() string { return string(e) }

func (all *OutputLimits) set(words []string) error {
	if len(words)%4 != 0 {
		return sentenceError("Wrong number of arguments in buffer limit configuration.")
	}
	classes := map[string]*OutputLimit{"normal": &all.Normal, "replica": &all.Replica, "slave": &all.Replica, "pubsub": &all.PubSub}
	for group := range slices.Chunk(words, 4) {
		limit := classes[strings.ToLower(group[0])]
		if limit == nil {
			return sentenceError("Invalid client class specified in buffer limit configuration.")
		}
		hard, hardOK := conf.ParseBytes(group[1])
		soft, softOK := conf.ParseBytes(group[2])
		seconds, secondsOK := num.ParseInt([]byte(group[3]))
		if !hardOK || !softOK || !secondsOK || seconds < 0 {
			return sentenceError("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
		}
		*limit = OutputLimit{hard, soft, seconds}
	}
	return nil
}
