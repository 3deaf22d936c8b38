package loader

import (
	"fmt"
	"slices"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// trimSlots runs TRIMSLOTS RANGES count first last..., which a node of Redis Cluster logs for the slots that it has given away.
func (r *replay) trimSlots(args commands.Args) error {
	malformed := fmt.Errorf("%s does not name ranges of slots", describe(args))
	if len(args) < 5 || len(args)%2 == 0 || !args.Is(1, "ranges") {
		return malformed
	}
	if count, err := args.Int(2); err != nil || count != int64(len(args)-3)/2 {
		return malformed
	}
	var ranges []byte
	for ends := range slices.Chunk(args[3:], 2) {
		ranges = fmt.Appendf(ranges, "%s-%s,", ends[0], ends[1])
	}
	slots, err := slot.ParseSet(string(ranges))
	if err != nil {
		return malformed
	}
	snapshot, err := r.store.Snapshot(r.ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return dataset.Filter{Slots: &slots}.Each(snapshot, func(db int, name []byte, _ kv.Key) error { return r.remove(db, name) })
}

func (r *replay) remove(db int, name []byte) error {
	r.tx.Select(db)
	r.tx.Declare(name)
	return r.tx.Run(kv.Write, nil, func() error { r.tx.Key(name).Delete(); return nil })
}
