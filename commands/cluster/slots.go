package cluster

import "github.com/cairndb/cairn/compat/slot"

// The changes to who owns a slot.

// ErrNotPrimary is SETSLOT's answer on a replica.
const ErrNotPrimary = Error("ERR Please use SETSLOT only with masters.")

// release asks a shard's primary to give up slots. It admits no write to them while the request is there.
type release struct {
	ID    string   `json:"id"`
	Slots slot.Set `json:"slots"`
	To    string   `json:"to,omitempty"` // a shard, or none
	// IfEmpty has the primary refuse if the slots hold keys.
	IfEmpty bool `json:"ifEmpty,omitempty"`
}

func (sh *shard) stabilize(n slot.Slot) {
	delete(sh.Migrating, n)
	delete(sh.Importing, n)
}

// listSlots gathers the arguments of ADDSLOTS or DELSLOTS, which must all lack an owner or all have one.
func (d *draft) listSlots(ranges []slot.Range, wantOwned bool) (listed slot.Set, err error) {
	var owned slot.Set
	for _, sh := range d.group(d.own().Group) {
		addAll(&owned, &sh.Slots)
	}
	for _, r := range ranges {
		for n := r.First; n <= r.Last; n++ {
			switch {
			case wantOwned && !owned.Has(n):
				return listed, errorf("ERR Slot %d is already unassigned", n)
			case !wantOwned && owned.Has(n):
				return listed, errorf("ERR Slot %d is already busy", n)
			case listed.Has(n):
				return listed, errorf("ERR Slot %d specified multiple times", n)
			}
			listed.Add(n)
		}
	}
	return listed, nil
}

func (d *draft) addSlots(ranges []slot.Range) error {
	slots, err := d.listSlots(ranges, false)
	switch own := d.own(); {
	case err != nil:
		return err
	case own.Primary != d.self:
		return Error("ERR Only a master can be given slots")
	default:
		d.assign(&slots, own.ID)
		return nil
	}
}

// assign gives a shard slots that have no owner. A slot that returns to the shard which had it is
// still migrating, so that clients go on finding the keys that have left.
func (d *draft) assign(slots *slot.Set, id string) {
	to := d.edit(id)
	addAll(&to.Slots, slots)
	for n := range to.Importing {
		if slots.Has(n) {
			delete(to.Importing, n)
		}
	}
	for _, other := range d.group(to.Group) {
		for n := range other.Migrating {
			if other != to && slots.Has(n) {
				delete(d.edit(other.ID).Migrating, n)
			}
		}
	}
}

// otherPrimary returns the shard that SETSLOT names by its primary.
func (d *draft) otherPrimary(node string, unknown error) (*shard, error) {
	switch sh := d.peer(node); {
	case d.own().Primary != d.self:
		return nil, ErrNotPrimary
	case sh == nil:
		return nil, unknown
	case sh.Primary != node:
		return nil, Error("ERR Target node is not a master")
	default:
		return sh, nil
	}
}

// openSlot marks a slot as migrating to a node, or as being imported from it.
func (d *draft) openSlot(n slot.Slot, node string, migrating bool) error {
	own := d.own()
	other, err := d.otherPrimary(node, errorf("ERR I don't know about node %s", quotable(node)))
	switch {
	case err == ErrNotPrimary:
		return err
	case migrating && !own.Slots.Has(n):
		return errorf("ERR I'm not the owner of hash slot %d", n)
	case !migrating && own.Slots.Has(n):
		return errorf("ERR I'm already the owner of hash slot %d", n)
	case err != nil:
		return err
	}
	own = d.edit(own.ID)
	own.stabilize(n)
	moves := &own.Importing
	if migrating {
		moves = &own.Migrating
	}
	if *moves == nil {
		*moves = map[slot.Slot]string{}
	}
	(*moves)[n] = other.ID
	return nil
}

func (d *draft) closeSlot(n slot.Slot) error {
	own := d.own()
	if own.Primary != d.self {
		return ErrNotPrimary
	}
	if own.Migrating[n] != "" || own.Importing[n] != "" {
		d.edit(own.ID).stabilize(n)
	}
	return nil
}

// take does the next step of a request in self's group. It returns the id of a request that must be
// answered before another step, which may be an earlier one, or "" when all is done.
func (d *draft) take(r release) (pending string, err error) {
	for _, sh := range d.group(d.own().Group) {
		part := r
		switch part.Slots = common(&sh.Slots, &r.Slots); {
		case sh.ID == r.To || part.Slots == slot.Set{}:
		case d.live(sh.Primary):
			if sh.Release == nil {
				d.edit(sh.ID).Release = &part
			}
			return d.shards[sh.ID].Release.ID, nil
		case r.IfEmpty:
			return "", errorf("ERR The slot's owner %s is down, and may hold keys for it. Wait for it or its replica, "+
				"or abandon those keys with CLUSTER DELSLOTS", sh.Primary)
		default:
			removeAll(&d.edit(sh.ID).Slots, &part.Slots)
		}
	}
	if to := d.shards[r.To]; to != nil && common(&to.Slots, &r.Slots) != r.Slots {
		d.assign(&r.Slots, r.To)
	}
	return "", nil
}

// answer ends a request to self's shard. To grant it, self must have had no write to the slots under way since it was made.
func (d *draft) answer(id string, grant bool) {
	own := d.own()
	r := own.Release
	if r == nil || r.ID != id || own.Primary != d.self {
		return
	}
	own = d.edit(own.ID)
	own.Release = nil
	to := d.shards[r.To]
	if !grant || r.To != "" && (to == nil || to.Group != own.Group || to.Primary == "") {
		return
	}
	slots := common(&own.Slots, &r.Slots)
	if removeAll(&own.Slots, &slots); to != nil {
		d.assign(&slots, to.ID)
		d.bumpEpoch(to.ID)
	}
}

func (st *state) asked(id string) *shard {
	for _, sh := range st.shards {
		if sh.Release != nil && sh.Release.ID == id {
			return sh
		}
	}
	return nil
}
