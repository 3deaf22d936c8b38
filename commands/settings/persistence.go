package settings

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/num"
)

// Persistence is the settings about Redis's files: those that a first start imports, and the one that SAVE writes.
type Persistence struct {
	SaveRules             []SaveRule
	StopWritesOnSaveError bool
	RDBName               string
	RDBCompression        bool
	RDBChecksum           bool
	RDBKeyDelay           int64 // in microseconds
	RDBIncrementalSync    bool

	AppendOnly       bool
	AOFName, AOFDir  string
	AOFLoadTruncated bool
}

// A SaveRule asks for a save once there have been so many changes, and so many seconds since the last one.
type SaveRule struct{ Seconds, Changes int64 }

var _ = add("RDB and AOF files",
	Setting{
		Name: "save", list: true, value: saveRules(),
		Doc: "Pairs of seconds and changes after which to write `dbfilename` in the background. There are none by default, since the data is on disk already. " +
			"Such saves take at most a tenth of the time. With any rule, a clean stop saves too.",
	},
	Setting{
		Name: "stop-writes-on-bgsave-error", Default: "no",
		value: yesNo(func(v *Values) *bool { return &v.StopWritesOnSaveError }),
		Doc:   "Refuse writes with MISCONF while there are `save` rules and the last background save has failed. Unlike in Redis it is off by default, since no write depends on that file.",
	},
	Setting{
		Name: "dbfilename", Default: "dump.rdb", Change: Protected,
		value: fileName("dbfilename", func(v *Values) *string { return &v.RDBName }),
		Doc:   "The RDB file in `dir` that SAVE and BGSAVE write, and that [a first start imports](migrating.md).",
	},
	Setting{
		Name: "rdbcompression", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.RDBCompression }),
		Doc:   "Compress long strings in the RDB files that the server writes.",
	},
	Setting{
		Name: "rdbchecksum", Default: "yes", Change: AtStart,
		value: yesNo(func(v *Values) *bool { return &v.RDBChecksum }),
		Doc:   "End `dbfilename` with a checksum. One in a file that is read is always verified.",
	},
	Setting{
		Name: "rdb-key-save-delay", Default: "0",
		value: integer(math.MinInt32, math.MaxInt32, func(v *Values) *int64 { return &v.RDBKeyDelay }),
		Doc:   "For tests: the microseconds that a save waits for each key.",
	},
	Setting{
		Name: "rdb-save-incremental-fsync", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.RDBIncrementalSync }),
		Doc:   "Sync the file every few megabytes during a save, so that the journal's syncs do not wait behind it.",
	},
	Setting{
		Name: "appendonly", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.AppendOnly }),
		Doc:   "Whether a first start imports Redis's AOF or its RDB, if `dir` has both. It must then be given. `no` never turns the journal off.",
	},
	Setting{
		Name: "appendfilename", Default: "appendonly.aof", Change: AtStart,
		value: fileName("appendfilename", func(v *Values) *string { return &v.AOFName }),
		Doc:   "The name of the AOF that a first start imports. Cairn writes no such file.",
	},
	Setting{
		Name: "appenddirname", Default: "appendonlydir", Change: AtStart,
		value: fileName("appenddirname", func(v *Values) *string { return &v.AOFDir }),
		Doc:   "The folder in `dir` that holds that AOF's manifest and parts.",
	},
	Setting{
		Name: "aof-load-truncated", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.AOFLoadTruncated }),
		Doc:   "Whether a first start imports an AOF whose last command or MULTI is cut off, without it.",
	},
)

func fileName(setting string, field func(*Values) *string) accessor {
	return typed(field, verbatim, func(s string) (string, error) {
		switch {
		case s == "":
			return "", errors.New(setting + " can't be empty")
		case strings.ContainsAny(s, `/\`) || s == "." || s == "..":
			return "", errors.New(setting + " can't be a path, just a filename")
		case strings.HasPrefix(strings.ToLower(s), "cairn-") && !strings.Contains(s, "."):
			return "", errors.New("a name that starts with cairn- must have an extension, since the others belong to the store")
		}
		return s, nil
	})
}

// saveRuleError is worded as in Redis.
type saveRuleError struct{}

func (saveRuleError) Error() string { return "Invalid save parameters" }

func parseSaveRules(text string) (rules []SaveRule, _ error) {
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		seconds, ok := num.ParseInt([]byte(pair[0]))
		changes, alsoOK := num.ParseInt([]byte(pair[len(pair)-1]))
		if len(pair) != 2 || !ok || !alsoOK || seconds < 1 || changes < 0 {
			return nil, saveRuleError{}
		}
		rules = append(rules, SaveRule{min(seconds, math.MaxInt32), changes})
	}
	return rules, nil
}

func saveRuleLines(rules []SaveRule) (lines [][]string) {
	for _, rule := range rules {
		lines = append(lines, []string{decimal(rule.Seconds), decimal(rule.Changes)})
	}
	return lines
}

func saveRules() accessor {
	format := func(rules []SaveRule) string { return strings.Join(slices.Concat(saveRuleLines(rules)...), " ") }
	value := typed(func(v *Values) *[]SaveRule { return &v.SaveRules }, format, parseSaveRules)
	// Lines add up, and an empty one drops those before it.
	value.addLine = func(v *Values, words []string, _ bool) error {
		rules, err := parseSaveRules(strings.Join(words, " "))
		if err != nil {
			return errors.New(`takes pairs of seconds and changes, as in "save 3600 1 300 100", or "" for none`)
		}
		if rules != nil {
			rules = slices.Concat(v.SaveRules, rules)
		}
		v.SaveRules = rules
		return nil
	}
	value.lines = func(v *Values) [][]string { return saveRuleLines(v.SaveRules) }
	return value
}
