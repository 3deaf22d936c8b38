package cluster

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

// The CLUSTER subcommands that change something. Each returns once this node sees its change.
// None may be called while a lock is held that a Host method needs.

const (
	commandTimeout = 5 * time.Second
	// joinWait is how long a command waits for this node, or one that it meets, to get its session.
	joinWait = 2 * time.Second
)

// run gives a command its time, and puts etcd's failures as replies.
func (c *Coordinator) run(command func(ctx context.Context) error) error {
	c.awaitJoining()
	joining, cancel := context.WithTimeout(c.ctx, joinWait)
	defer cancel()
	if c.wait(joining, func() bool { return c.leased }) != nil {
		cause := "it has not answered yet"
		if trouble := c.trouble.Load(); trouble != nil {
			cause = *trouble
		}
		return errorf("CLUSTERDOWN The cluster cannot be changed without etcd: %s", oneLine(cause))
	}
	ctx, cancel := context.WithTimeout(c.ctx, commandTimeout)
	defer cancel()
	err := command(ctx)
	if _, ok := errors.AsType[etcdError](err); ok {
		return errorf("CLUSTERDOWN etcd did not confirm the change, which may yet take effect: %s", oneLine(err.Error()))
	}
	return err
}

// unlessAwaiting refuses a change while the group awaits a node.
func unlessAwaiting(change func(*draft) error) func(*draft) error {
	return func(d *draft) error {
		if awaited := d.awaited(d.own().Group); awaited != "" {
			return errAwaiting("CLUSTERDOWN", awaited)
		}
		return change(d)
	}
}

func (c *Coordinator) change(change func(*draft) error) error {
	return c.run(func(ctx context.Context) error { return c.commit(ctx, unlessAwaiting(change)) })
}

// Meet merges this node's cluster with that of the node at addr, which must use the same etcd and name.
func (c *Coordinator) Meet(addr netip.AddrPort) error {
	if c.alone() {
		return errNeedsEtcd
	}
	addr = netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	return c.run(func(ctx context.Context) error {
		joining, cancel := context.WithTimeout(ctx, joinWait)
		defer cancel()
		_ = c.wait(joining, func() bool { // The change says what is wrong.
			node, err := newDraft(c.state, c.self).nodeAt(addr)
			return node != "" || err != nil
		})
		return c.commit(ctx, unlessAwaiting(func(d *draft) error {
			node, err := d.nodeAt(addr)
			if err != nil {
				return err
			} else if node == "" {
				return errorf("ERR No node at %s is known to etcd: it must be a running Cairn node, with the same etcd and cluster name", addr)
			}
			return d.meet(node, addr)
		}))
	})
}

// AddSlots takes on slots that have no owner.
func (c *Coordinator) AddSlots(ranges []slot.Range) error {
	return c.change(func(d *draft) error { return d.addSlots(ranges) })
}

// DelSlots leaves slots without an owner, on every node and whoever owns them. Their keys stay where they are.
func (c *Coordinator) DelSlots(ranges []slot.Range) error {
	var r release
	return c.run(func(ctx context.Context) error {
		return c.take(ctx, nil, func(d *draft, first bool) (_ release, err error) {
			if first {
				r.Slots, err = d.listSlots(ranges, true)
			}
			return r, err
		})
	})
}

// FlushSlots gives up all of this node's slots, if it has no keys.
func (c *Coordinator) FlushSlots() error {
	return c.run(func(ctx context.Context) error {
		return c.giveUpSlots(ctx, Error("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."))
	})
}

func (c *Coordinator) giveUpSlots(ctx context.Context, notEmpty error) error {
	if keys, err := c.host.Keys(); err != nil {
		return err
	} else if keys > 0 {
		return notEmpty
	}
	return c.take(ctx, notEmpty, func(d *draft, _ bool) (r release, _ error) {
		if own := d.own(); own.Primary == d.self {
			r.Slots = own.Slots
		}
		return r, nil
	})
}

// take gets slots from their owners. request says which and for whom, before each step. With notEmpty they must hold no keys.
func (c *Coordinator) take(ctx context.Context, notEmpty error, request func(d *draft, first bool) (release, error)) error {
	for first, answered := true, false; ; first = false {
		id, pending := newID(), ""
		err := c.commit(ctx, unlessAwaiting(func(d *draft) error {
			r, err := request(d, first)
			if err != nil {
				return err
			}
			r.ID, r.IfEmpty = id, notEmpty != nil
			if pending, err = d.take(r); pending != "" && answered && r.IfEmpty {
				return notEmpty
			}
			return err
		}))
		if err != nil || pending == "" {
			return err
		}
		silent := false
		err = c.wait(ctx, func() bool {
			sh := c.asked(pending)
			silent = sh != nil && !c.live(sh.Primary)
			return sh == nil || silent
		})
		if answered = pending == id && !silent; err != nil || silent {
			c.withdraw(id)
		}
		if err != nil {
			return Error("ERR The slot's owner did not give it up in time")
		}
	}
}

// withdraw takes back a request for slots. If that fails, the owner answers it when it can.
func (c *Coordinator) withdraw(id string) {
	ctx, cancel := context.WithTimeout(c.ctx, joinWait)
	defer cancel()
	_ = c.amend(ctx, func(d *draft) {
		if sh := d.asked(id); sh != nil {
			d.edit(sh.ID).Release = nil
		}
	})
}

// SetMigrating is SETSLOT with MIGRATING.
func (c *Coordinator) SetMigrating(n slot.Slot, node string) error {
	return c.change(func(d *draft) error { return d.openSlot(n, node, true) })
}

// SetImporting is SETSLOT with IMPORTING.
func (c *Coordinator) SetImporting(n slot.Slot, node string) error {
	return c.change(func(d *draft) error { return d.openSlot(n, node, false) })
}

// SetStable is SETSLOT with STABLE.
func (c *Coordinator) SetStable(n slot.Slot) error {
	return c.change(func(d *draft) error { return d.closeSlot(n) })
}

// SetOwner is SETSLOT with NODE. Whichever node is asked, the slot moves for all, and only if its owner has no keys in it.
func (c *Coordinator) SetOwner(n slot.Slot, node string) error {
	notEmpty := errorf("ERR Can't assign hashslot %d to a different node while its owner still holds keys for this hash slot.", n)
	var keys int64
	if m := c.Map(); m.Owner(n) == m.Self.Shard {
		var err error
		if keys, err = c.host.KeysInSlot(n); err != nil {
			return err
		}
		notEmpty = errorf("ERR Can't assign hashslot %d to a different node while I still hold keys for this hash slot.", n)
	}
	return c.run(func(ctx context.Context) error {
		return c.take(ctx, notEmpty, func(d *draft, _ bool) (r release, _ error) {
			to, err := d.otherPrimary(node, unknownNode(node))
			switch own := d.own(); {
			case err != nil:
				return r, err
			case own.Slots.Has(n) && to != own && keys > 0:
				return r, notEmpty
			case own.Slots.Has(n) && to == own && keys == 0:
				err = d.closeSlot(n)
			}
			r.To = to.ID
			r.Slots.Add(n)
			return r, err
		})
	})
}

// Replicate makes this node, and any replicas that it has, replicas of a primary.
func (c *Coordinator) Replicate(node string) error {
	keys, err := c.host.Keys()
	if err != nil {
		return err
	}
	return c.run(func(ctx context.Context) error {
		err := c.commit(ctx, unlessAwaiting(func(d *draft) error { return d.replicate(node, keys == 0) }))
		if err == nil {
			_ = c.wait(ctx, func() bool { return c.following == c.own.Primary }) // If not yet, it will.
		}
		return err
	})
}

// Forget takes a node out of the cluster, for all nodes.
func (c *Coordinator) Forget(node string) error {
	return c.run(func(ctx context.Context) error {
		return c.commit(ctx, func(d *draft) error { return d.forget(node) })
	})
}

// Failover begins to make this replica the primary.
func (c *Coordinator) Failover(mode FailoverMode) error {
	id := newID()
	return c.run(func(ctx context.Context) error {
		err := c.commit(ctx, func(d *draft) error { return d.askHandover(id, mode != FailoverDefault) })
		if err == nil && mode == FailoverTakeover {
			_ = c.wait(ctx, func() bool { // A silent primary's lease may last longer.
				if !c.primary && c.own.Handover == nil {
					err = Error("ERR The failover was given up, as it is when a replica has none of its running master's data: see master_link_error in INFO")
				}
				return c.writable || c.awaited != "" || err != nil
			})
		}
		return err
	})
}

// Reset makes this node an empty primary that is alone. With hard it also takes a new id.
func (c *Coordinator) Reset(hard bool) error {
	id := ""
	if hard {
		id = newID()
	}
	return c.run(func(ctx context.Context) error {
		wasPrimary := c.look().primary
		if wasPrimary {
			if err := c.giveUpSlots(ctx, errResetKeys); err != nil {
				return err
			}
		}
		err := c.commit(ctx, unlessAwaiting(func(d *draft) error {
			if (d.own().Primary == d.self) != wasPrimary {
				return Error("ERR The node's role changed while it was being reset")
			}
			return d.reset(id)
		}))
		if err == nil && hard {
			err = c.become(ctx, id)
		}
		if err != nil || wasPrimary {
			return err
		}
		if c.wait(ctx, func() bool { return c.writable }) != nil {
			return Error("ERR The node has left the cluster, but still has its keys: send FLUSHALL")
		}
		return c.host.Flush()
	})
}

// become gives the node an id that the state has.
func (c *Coordinator) become(ctx context.Context, id string) error {
	c.update(func() {
		if c.shardOf(id) != nil {
			c.self = id
		}
	})
	if c.hurryBeat(); c.alone() {
		endpoint := c.look().Endpoint
		if err := c.commit(ctx, func(d *draft) error { return d.register(c.here, endpoint) }); err != nil {
			return err
		}
	}
	return c.SaveConfig()
}

// BumpEpoch gives this node's shard the highest epoch, unless it has that.
func (c *Coordinator) BumpEpoch() (epoch uint64, bumped bool, err error) {
	err = c.change(func(d *draft) error {
		bumped = d.bumpEpoch(d.own().ID)
		epoch = d.own().Epoch
		return nil
	})
	return epoch, bumped, err
}

// SetConfigEpoch gives a new node its epoch.
func (c *Coordinator) SetConfigEpoch(epoch uint64) error {
	return c.change(func(d *draft) error { return d.setEpoch(epoch) })
}

// SaveConfig writes the node's file now.
func (c *Coordinator) SaveConfig() error {
	c.saveMu.Lock()
	c.saved = nil
	c.saveMu.Unlock()
	if err := c.save(); err != nil {
		return errorf("ERR error saving the cluster node config: %s", oneLine(err.Error()))
	}
	return nil
}
