package commands

import (
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// eventRule derives a command's keyspace events, in Redis's order, from its
// arguments and from how its keys changed.
type eventRule struct {
	before func(r *report) // looks at what the handler is about to change
	after  func(r *report) // must not open keys
}

const (
	genericEvents = settings.GenericEvents
	stringEvents  = settings.StringEvents
	listEvents    = settings.ListEvents
	setEvents     = settings.SetEvents
	hashEvents    = settings.HashEvents
	zsetEvents    = settings.ZSetEvents
	streamEvents  = settings.StreamEvents
)

// eventRules has every command that writes, under its names. In an event, * stands for the command's name.
var eventRules = map[string]func(name string) eventRule{
	"flushdb flushall swapdb xack xnack xcfgset xidmprecord": fixed(eventRule{}),

	"restore restore-asking restore-piece": onChange(reportRestore),
	"del unlink getdel delex migrate":      edits(genericEvents, ""),
	"expire pexpire expireat pexpireat":    onChange(reportDeadline),
	"persist":                              edits(genericEvents, "*"),
	"getex":                                onChange(reportDeadline),
	"rename renamenx":                      fixed(eventRule{after: reportRename}),
	"move":                                 fixed(eventRule{after: reportMove}),
	"copy":                                 onChange(reportCopy),
	"sort":                                 stores(listEvents, "sortstore"),

	"set setnx getset setex psetex": onChange(reportSet),
	"mset msetnx msetex":            fixed(eventRule{after: reportMSet}),
	"incr decr incrby decrby":       edits(stringEvents, "incrby"),
	"incrbyfloat setrange setbit":   edits(stringEvents, "*"),
	"append":                        always(stringEvents, "append"),
	"increx":                        fixed(eventRule{before: noteDeadline, after: reportIncrEx}),
	"bitfield":                      edits(stringEvents, ""),
	"bitop":                         stores(stringEvents, "set"),
	"pfadd":                         edits(stringEvents, "pfadd"),
	"pfmerge":                       always(stringEvents, "pfadd"),

	"lpush lpushx":                      edits(listEvents, "lpush"),
	"rpush rpushx":                      edits(listEvents, "rpush"),
	"lpop blpop":                        edits(listEvents, "lpop"),
	"rpop brpop":                        edits(listEvents, "rpop"),
	"linsert lrem":                      edits(listEvents, "*"),
	"lset ltrim":                        always(listEvents, "*"),
	"lmpop blmpop":                      popsEither(listEvents, "left", "lpop", "rpop"),
	"lmove blmove rpoplpush brpoplpush": fixed(eventRule{after: reportListMove}),

	"sadd srem spop":                     edits(setEvents, "*"),
	"smove":                              fixed(eventRule{after: reportSetMove}),
	"sunionstore sinterstore sdiffstore": stores(setEvents, "*"),

	"hset hmset hsetnx":    onChange(reportHSet),
	"hincrby hincrbyfloat": editsField,
	"hdel":                 deletesFields(2),
	"hgetdel":              deletesFields(4),
	"hsetex":               fixed(eventRule{after: reportHSetEx}),

	"hexpire hpexpire hexpireat hpexpireat hpersist hgetex": edits(hashEvents, ""),

	"zadd":             onChange(reportZAdd),
	"geoadd":           edits(zsetEvents, "zadd"),
	"zincrby":          edits(zsetEvents, "zincr"),
	"zpopmin bzpopmin": edits(zsetEvents, "zpopmin"),
	"zpopmax bzpopmax": edits(zsetEvents, "zpopmax"),
	"zmpop bzmpop":     popsEither(zsetEvents, "min", "zpopmin", "zpopmax"),

	"zrem zremrangebyrank zremrangebyscore zremrangebylex":          edits(zsetEvents, "*"),
	"zunionstore zinterstore zdiffstore zrangestore geosearchstore": stores(zsetEvents, "*"),
	"georadius georadiusbymember":                                   stores(zsetEvents, "georadiusstore"),

	"xsetid xgroup|create xgroup|setid xgroup|destroy xgroup|delconsumer":               edits(streamEvents, "*"),
	"xadd xtrim xdel xdelex xackdel xreadgroup xclaim xautoclaim xgroup|createconsumer": onChange(reportStream),
}

// keysRead says which keys count as hits or misses, for the commands that write, and for those that only inspect a key.
var keysRead = map[string]func(args Args, at int) bool{
	"object|encoding object|refcount object|freq object|idletime memory|usage": nil,

	"getset getdel getex migrate pfmerge xack xackdel": readsEveryKey,
	"copy sort georadius georadiusbymember":            func(_ Args, at int) bool { return at == 1 },
	"bitop":                                            func(_ Args, at int) bool { return at != 2 },
	"set":                                              func(args Args, _ int) bool { return len(args) > 3 && parsedSetOptions(args).get },
	"delex":                                            func(args Args, _ int) bool { return len(args) > 2 },
	"bitfield":                                         func(args Args, _ int) bool { return !bitfieldWrites(args) },

	"sunionstore sinterstore sdiffstore zunionstore zinterstore zdiffstore zrangestore geosearchstore": func(_ Args, at int) bool { return at != 1 },
}

func readsEveryKey(Args, int) bool { return true }

func init() {
	for _, c := range commandTable.all {
		if rule, ok := entryFor(eventRules, c); ok {
			c.events = rule(strings.ReplaceAll(c.fullName, "|", "-"))
		}
		var listed bool
		if c.readsKey, listed = entryFor(keysRead, c); !listed && c.Flags&ReadOnly != 0 {
			c.readsKey = readsEveryKey
		}
	}
}

// entryFor looks in a table whose keys are lists of commands' names.
func entryFor[T any](table map[string]T, c *command) (entry T, ok bool) {
	for names, entry := range table {
		if strings.Contains(" "+names+" ", " "+c.fullName+" ") {
			return entry, true
		}
	}
	return entry, false
}

func fixed(rule eventRule) func(string) eventRule { return func(string) eventRule { return rule } }

// onChange reports on each key that changed.
func onChange(each func(r *report, c kv.Change)) func(string) eventRule {
	return fixed(eventRule{after: func(r *report) {
		for c := range r.tx.Changes() {
			each(r, c)
		}
	}})
}

// edits is for a command that changes values in place. With no event, it has only the handler's remarks.
func edits(class settings.Events, event string) func(string) eventRule {
	return func(name string) eventRule {
		event := strings.ReplaceAll(event, "*", name)
		return onChange(func(r *report, c kv.Change) { r.sayEdited(class, event, c) })(name)
	}
}

// always is edits for a command that Redis reports even if it left its key as it was.
func always(class settings.Events, event string) func(string) eventRule {
	return func(name string) eventRule {
		event := strings.ReplaceAll(event, "*", name)
		return eventRule{after: func(r *report) {
			if c, changed := r.change(r.args[1]); changed || c.Before != kv.KindNone {
				r.sayEdited(class, event, c)
			}
		}}
	}
}

// stores is for a command that puts its result in place of a key.
func stores(class settings.Events, event string) func(string) eventRule {
	return func(name string) eventRule {
		event := strings.ReplaceAll(event, "*", name)
		return onChange(func(r *report, c kv.Change) { r.sayStored(class, event, c) })(name)
	}
}

// popsEither is for a command that ends in a choice of end, and perhaps COUNT n.
func popsEither(class settings.Events, head, headEvent, tailEvent string) func(string) eventRule {
	return onChange(func(r *report, c kv.Change) {
		at := len(r.args) - 1
		if _, err := r.args.Int(at); err == nil {
			at -= 2
		}
		if r.args.Is(at, head) {
			r.sayEdited(class, headEvent, c)
		} else {
			r.sayEdited(class, tailEvent, c)
		}
	})
}

func reportDeadline(r *report, c kv.Change) {
	switch {
	case c.After == kv.KindNone:
		r.sayIfDeleted(c)
	case r.args.Is(2, "persist"):
		r.sayGeneric("persist", c)
	default:
		r.sayGeneric("expire", c)
	}
}

func reportStream(r *report, c kv.Change) {
	r.sayIfNew(c)
	for _, rule := range [...]struct {
		change kv.StreamChange
		event  string
	}{{kv.StreamNewConsumer, "xgroup-createconsumer"}, {kv.StreamAdded, "xadd"}, {kv.StreamTrimmed, "xtrim"}, {kv.StreamDeleted, "xdel"}} {
		if c.Stream&rule.change != 0 {
			r.say(streamEvents, rule.event, c)
		}
	}
}

func reportRename(r *report) {
	if from, changed := r.change(r.args[1]); changed {
		to, _ := r.change(r.args[2])
		r.sayTransfer(from, to, "rename_from", "rename_to")
	}
}

func reportMove(r *report) {
	if from, changed := r.change(r.args[1]); changed {
		db, _ := r.args.Int(2)
		to, _ := r.tx.ChangeOf(int(db), r.args[1])
		r.sayTransfer(from, to, "move_from", "move_to")
	}
}

func reportCopy(r *report, c kv.Change) { r.sayTransfer(c, c, "", "copy_to") }

func reportRestore(r *report, c kv.Change) {
	if c.After == kv.KindNone {
		r.sayIfDeleted(c)
	} else {
		r.sayTransfer(c, c, "", "restore")
	}
}

// sayTransfer reports a value that went to another key, which counts as new even if it existed.
func (r *report) sayTransfer(from, to kv.Change, fromEvent, toEvent string) {
	if r.say(settings.NewKeyEvents, "new", to); fromEvent != "" {
		r.sayGeneric(fromEvent, from)
	}
	r.sayGeneric(toEvent, to)
	r.sayIfOverwritten(to)
}

// parsedSetOptions returns as many of SET's options as are valid.
func parsedSetOptions(args Args) (options setOptions) {
	_ = options.parse(args[3:], true) // The handler reports the error.
	return options
}

// bitfieldWrites takes a malformed call for one that writes.
func bitfieldWrites(args Args) bool {
	for i := 2; i < len(args); {
		switch {
		case args.Is(i, "get") && i+2 < len(args):
			i += 3
		case args.Is(i, "overflow") && i+1 < len(args):
			i += 2
		default:
			return true
		}
	}
	return false
}

func reportSet(r *report, c kv.Change) {
	timed := r.args.Is(0, "setex") || r.args.Is(0, "psetex") || parsedSetOptions(r.args).expiry.form.hasTime()
	if r.sayStored(stringEvents, "set", c) && timed {
		r.sayGeneric("expire", c)
	}
}

// reportMSet goes by the arguments, because a key that is named twice is set twice.
func reportMSet(r *report) {
	pairs := r.args[1:]
	var options setOptions
	if r.args.Is(0, "msetex") {
		pairs, _ = msetexPairs(r.args) // The handler has accepted both.
		_ = options.parse(r.args[2+len(pairs):], false)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		c, changed := r.change(pair[0])
		if seen[string(c.Name)] {
			c.Before = c.After
		}
		seen[string(c.Name)] = true
		if r.sayIfDeleted(c); !changed || c.After == kv.KindNone {
			continue
		}
		r.sayIfNew(c)
		r.sayIfOverwritten(c)
		if options.expiry.form.hasTime() {
			r.sayGeneric("expire", c)
		}
		r.say(stringEvents, "set", c)
	}
}

func noteDeadline(r *report) { r.oldDeadline = r.tx.Key(r.args[1]).Deadline() }

func reportIncrEx(r *report) {
	c, changed := r.change(r.args[1])
	if r.sayIfDeleted(c); !changed || c.After == kv.KindNone {
		return
	}
	var options increxOptions
	_ = options.parse(r.args) // The handler has accepted them.
	if options.byFloat {
		r.sayEdited(stringEvents, "incrbyfloat", c)
	} else {
		r.sayEdited(stringEvents, "incrby", c)
	}
	switch had := r.oldDeadline != kv.NoDeadline; {
	case options.expiry.form == expiryPersist && had:
		r.sayGeneric("persist", c)
	case options.expiry.form.hasTime() && (!options.enx || !had):
		r.sayGeneric("expire", c)
	}
}

func reportListMove(r *report) {
	from, _ := r.change(r.args[1])
	if from.Before == kv.KindNone {
		return
	}
	pop, push := "rpop", "lpush"
	if len(r.args) > 4 && r.args.Is(3, "left") {
		pop = "lpop"
	}
	if r.args.Is(4, "right") {
		push = "rpush"
	}
	to, _ := r.change(r.args[2])
	r.sayEdited(listEvents, push, to)
	r.sayEdited(listEvents, pop, from)
}

func reportSetMove(r *report) {
	if from, changed := r.change(r.args[1]); changed {
		r.sayEdited(setEvents, "srem", from)
	}
	if to, changed := r.change(r.args[2]); changed {
		r.sayEdited(setEvents, "sadd", to)
	}
}

func reportZAdd(r *report, c kv.Change) {
	var call zaddCall
	if _, _ = call.parse(r.args[2:]); call.incr { // The handler has accepted them.
		r.sayEdited(zsetEvents, "zincr", c)
	} else {
		r.sayEdited(zsetEvents, "zadd", c)
	}
}

// fieldsOf returns the fields among fields and values, if a channel is to name them.
func (r *report) fieldsOf(pairs Args) (fields Args) {
	for i := 0; i < len(pairs) && r.wanted&settings.SubkeyChannels != 0; i += 2 {
		fields = append(fields, pairs[i])
	}
	return fields
}

func reportHSet(r *report, c kv.Change) {
	r.sayEdited(hashEvents, "hset", c, r.fieldsOf(r.args[2:])...)
}

func editsField(name string) eventRule {
	return onChange(func(r *report, c kv.Change) { r.sayEdited(hashEvents, name, c, r.args[2:3]...) })(name)
}

// deletesFields is for a command that deletes the fields from argument first on.
func deletesFields(first int) func(string) eventRule {
	rule := edits(hashEvents, "")("")
	rule.before = func(r *report) {
		h, err := r.tx.Hash(r.args[1])
		if err != nil || r.wanted&settings.SubkeyChannels == 0 {
			remarkOn(r.tx, "hdel", r.args[1])
			return
		}
		seen := map[string]bool{}
		for _, field := range r.args[first:] {
			if _, exists := h.FieldDeadline(field); exists && !seen[string(field)] {
				seen[string(field)] = true
				remarkOnField(r.tx, "hdel", field)
			}
		}
	}
	return fixed(rule)
}

// reportHSetEx tells it as Redis does it: fields with a past deadline are set and then deleted.
func reportHSetEx(r *report) {
	o, _ := parseFieldOptions(r.tx, r.args, true) // The handler has accepted them.
	if len(r.remarks) == 0 {
		return
	}
	c, _ := r.change(r.args[1])
	fields := r.fieldsOf(o.list)
	if c.Before == kv.KindNone {
		r.say(settings.NewKeyEvents, "new", c)
	}
	if r.say(hashEvents, "hset", c, fields...); o.deadline > 0 {
		r.say(hashEvents, fieldDeadlineEvent(r.tx, o.deadline), c, fields...)
	}
	if c.After == kv.KindNone {
		r.sayGeneric("del", c)
	}
}

// fieldDeadlineEvent names what a deadline does to a field.
func fieldDeadlineEvent(tx *kv.Tx, deadline int64) string {
	switch {
	case deadline == kv.NoDeadline:
		return "hpersist"
	case tx.Lapsed(deadline):
		return "hdel"
	}
	return "hexpire"
}
