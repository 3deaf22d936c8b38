package commands

import (
	"fmt"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var _ = register(Spec{Name: "xgroup", Arity: -2, Summary: "Manage a stream's consumer groups.", Subcommands: []Spec{
	{Name: "create", Arity: -5, Keys: keyAt(2), Flags: Write | DenyOOM, ACL: aclStream,
		Usage:   "<key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]",
		Summary: "Create a group that reads the entries after an id.", RunWith: xgroupCreate},
	{Name: "createconsumer", Arity: 5, Keys: keyAt(2), Flags: Write | DenyOOM, ACL: aclStream, Usage: "<key> <group> <consumer>",
		Summary: "Add a consumer to a group.", Run: xgroupCreateConsumer},
	{Name: "delconsumer", Arity: 5, Keys: keyAt(2), Flags: Write, ACL: aclStream, Usage: "<key> <group> <consumer>",
		Summary: "Remove a consumer, and drop its pending entries.", Run: xgroupDelConsumer},
	{Name: "destroy", Arity: 4, Keys: keyAt(2), Flags: Write, ACL: aclStream, Usage: "<key> <group>",
		Summary: "Remove a group.", Run: xgroupDestroy},
	{Name: "setid", Arity: -5, Keys: keyAt(2), Flags: Write, ACL: aclStream, Usage: "<key> <group> <id|$> [ENTRIESREAD <count>]",
		Summary: "Set the id after which a group reads on.", Run: xgroupSetID},
}})

const errGroupNeedsKey = Error("ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.")

// unknownCount stands for a group's entries-read or lag that cannot be told.
const unknownCount = -1

func errNoGroup(key, group []byte, context string) error {
	return Error(fmt.Sprintf("NOGROUP No such key '%s' or consumer group '%s'%s", wholeExcerpt(key), wholeExcerpt(group), context))
}

// openGroup opens a group that must exist.
func openGroup(tx *kv.Tx, key, name []byte) (kv.Group, error) {
	s, err := tx.Stream(key)
	if err != nil {
		return kv.Group{}, err
	}
	g, ok := s.Group(name)
	if !ok {
		err = errNoGroup(key, name, "")
	}
	return g, err
}

// subcommandGroup is openGroup for XGROUP and XINFO, which tell a missing key from a missing group.
func subcommandGroup(tx *kv.Tx, args Args, errNoKey error) (kv.Group, error) {
	s, err := tx.Stream(args[2])
	if err != nil {
		return kv.Group{}, err
	}
	g, ok := s.Group(args[3])
	switch {
	case !s.Exists():
		err = errNoKey
	case !ok:
		err = Error(fmt.Sprintf("NOGROUP No such consumer group '%s' for key name '%s'", wholeExcerpt(args[3]), wholeExcerpt(args[2])))
	}
	return g, err
}

func xgroupCommand(subcommand string, key, group []byte) *argsBuilder {
	return newArgsBuilder().word("XGROUP").word(subcommand).add(key, group)
}

// exactCount is how the journal spells ENTRIESREAD for a count above the entries ever added. Replay takes
// that as it is, and cuts any other down, since Redis passes on a client's count before cutting it.
const exactCount = "EntriesRead"

// positionCommand is an XGROUP CREATE or SETID that gives a group its position.
func positionCommand(subcommand string, key []byte, g *kv.Group) *argsBuilder {
	option := "ENTRIESREAD"
	if g.EntriesRead > g.Stream().Header().Added {
		option = exactCount
	}
	return xgroupCommand(subcommand, key, g.Name).streamID(g.LastID).word(option).number(g.EntriesRead)
}

// journalConsumer journals the creation of a consumer that is missing.
func journalConsumer(tx *kv.Tx, key []byte, g *kv.Group, c *kv.Consumer) {
	if !c.Exists {
		xgroupCommand("CREATECONSUMER", key, g.Name).add(c.Name).journal(tx)
	}
}

func parseGroupOptions(tx *kv.Tx, args Args, creating bool) (entriesRead int64, makeStream bool, err error) {
	entriesRead = unknownCount
	for i := 5; i < len(args) && err == nil; i++ {
		switch {
		case creating && args.Is(i, "mkstream"):
			makeStream = true
		case args.Is(i, "entriesread") && i+1 < len(args):
			i++
			if entriesRead, err = args.Int(i); entriesRead < unknownCount && !tx.Replaying() { // A count may have overflowed.
				err = Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = errSubcommandSyntax(args)
		}
	}
	return entriesRead, makeStream, err
}

// setEntriesRead takes the count in args as far as it can be true.
func setEntriesRead(tx *kv.Tx, args Args, g *kv.Group, n int64) {
	if g.EntriesRead = n; !tx.Replaying() || string(args[len(args)-2]) != exactCount {
		g.EntriesRead = min(n, g.Stream().Header().Added)
	}
}

func xgroupCreate(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	entriesRead, makeStream, err := parseGroupOptions(tx, args, true)
	if err != nil {
		return err
	}
	s, err := tx.Stream(args[2])
	h := kv.StreamHeader{}
	switch {
	case err != nil:
	case !s.Exists() && !makeStream:
		err = errGroupNeedsKey
	case len(args) > 8:
		err = errSubcommandSyntax(args)
	case isSymbol(args[4], '$'):
		h = s.Header()
	default:
		h.LastID, err = parseStreamID(args[4])
	}
	if err != nil {
		return err
	}
	g, exists := s.Group(args[3])
	if exists {
		return Error("BUSYGROUP Consumer Group name already exists")
	}
	g.LastID = h.LastID
	setEntriesRead(tx, args, &g, entriesRead)
	command := positionCommand("CREATE", args[2], &g)
	if !s.Exists() {
		createStream(conf, tx, args[2], s, &kv.StreamHeader{})
		command.word("MKSTREAM")
	}
	command.journal(tx)
	g.Save()
	out.OK()
	return nil
}

func xgroupSetID(tx *kv.Tx, args Args, out *Reply) error {
	entriesRead, _, err := parseGroupOptions(tx, args, false)
	if err != nil {
		return err
	}
	g, err := subcommandGroup(tx, args, errGroupNeedsKey)
	switch {
	case err != nil:
	case len(args) > 7:
		err = errSubcommandSyntax(args)
	case isSymbol(args[4], '$'):
		g.LastID = g.Stream().Header().LastID
	default:
		g.LastID, err = parseIDOrEnd(args[4], 0)
	}
	if err != nil {
		return err
	}
	setEntriesRead(tx, args, &g, entriesRead)
	positionCommand("SETID", args[2], &g).journal(tx)
	g.Save()
	out.OK()
	return nil
}

func xgroupDestroy(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[2])
	if err != nil {
		return err
	}
	if !s.Exists() {
		return errGroupNeedsKey
	}
	g, exists := s.Group(args[3])
	if exists {
		g.Destroy()
	}
	replyFlag(out, exists)
	return nil
}

func xgroupCreateConsumer(tx *kv.Tx, args Args, out *Reply) error {
	g, err := subcommandGroup(tx, args, errGroupNeedsKey)
	if err != nil {
		return err
	}
	c := g.Consumer(args[4])
	replyFlag(out, !c.Exists)
	if !c.Exists {
		c.SeenMs = tx.Now()
		g.SaveConsumer(&c)
	}
	return nil
}

func xgroupDelConsumer(tx *kv.Tx, args Args, out *Reply) error {
	g, err := subcommandGroup(tx, args, errGroupNeedsKey)
	if err != nil {
		return err
	}
	dropped := 0
	if c := g.Consumer(args[4]); c.Exists {
		dropped = g.DeleteConsumer(c)
	}
	out.Int(int64(dropped))
	tx.Conclude(false)
	return nil
}

// streamShape is what Redis works out a group's progress from.
type streamShape struct {
	kv.StreamHeader
	length int64
	first  kv.StreamID
}

func shapeOf(s kv.Stream) streamShape {
	shape := streamShape{StreamHeader: s.Header(), length: int64(s.Len())}
	if shape.length > 0 {
		shape.first = s.At(0).ID
	}
	return shape
}

// holeFrom reports whether XDEL may have removed an entry from id on.
func (s *streamShape) holeFrom(id kv.StreamID) bool {
	return s.MaxDeleted != kv.StreamID{} && !s.MaxDeleted.Less(id)
}

// addedUpTo counts the entries that were ever added up to an id, where that can be told.
func (s *streamShape) addedUpTo(id kv.StreamID) int64 {
	switch {
	case s.Added == 0:
		return 0
	case s.length == 0 && !s.LastID.Less(id):
		return s.Added
	case id != kv.StreamID{} && id.Less(s.MaxDeleted):
		return unknownCount
	case id == s.LastID:
		return s.Added
	case s.LastID.Less(id), s.holeFrom(s.first), s.first.Less(id):
		return unknownCount
	case id == s.first:
		return s.Added - s.length + 1
	}
	return s.Added - s.length
}

// advance moves a group past the next n entries, which run from first to last.
func (s *streamShape) advance(g *kv.Group, first, last kv.StreamID, n int) {
	step := func(to kv.StreamID, n int) {
		if g.EntriesRead != unknownCount && !g.LastID.Less(s.first) && !s.holeFrom(g.LastID) {
			g.EntriesRead += int64(n)
		} else {
			g.EntriesRead = s.addedUpTo(to)
		}
		g.LastID = to
	}
	// A count that is lost after the first entry can be found again only at the stream's last.
	if step(first, 1); n > 1 {
		step(last, n-1)
	}
}

// lag counts the entries that a group has yet to read, where that can be told.
func (s *streamShape) lag(g *kv.Group) (int64, bool) {
	switch {
	case s.Added == 0 || s.length == 0:
		return 0, true
	case g.LastID.Less(s.first) && s.MaxDeleted.Less(s.first):
		return s.length, true
	case g.EntriesRead != unknownCount && !s.holeFrom(g.LastID):
		return s.Added - g.EntriesRead, true
	}
	read := s.addedUpTo(g.LastID)
	return s.Added - read, read != unknownCount
}
