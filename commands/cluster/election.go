package cluster

import "maps"

// The changes to who leads a shard.

// maxStreamMarks bounds the lineage in a shard's record. A replica that has missed more restarts and failovers is not elected.
const maxStreamMarks = 8

// FailoverMode is the option of CLUSTER FAILOVER.
type FailoverMode uint8

// The kinds of FailoverMode. In none does a replica take over while its primary may still write.
const (
	// FailoverDefault takes over once the replica has all that the primary wrote, or not at all.
	FailoverDefault FailoverMode = iota
	// FailoverForce takes over with whatever the replica has, once the primary has stopped or lost its lease.
	// A replica that has none of a running primary's data does not.
	FailoverForce
	// FailoverTakeover is FailoverForce, and also waits for the outcome.
	FailoverTakeover
)

// handover asks a primary to make way for a replica. It admits no write while the request is there.
type handover struct {
	ID    string `json:"id"`
	To    string `json:"to"`
	Force bool   `json:"force,omitempty"`
	// Stopped is the primary's answer: its last write ends at or before Offset.
	Stopped bool  `json:"stopped,omitempty"`
	Offset  int64 `json:"offset,omitempty"`
}

// election stops a shard's writes and replication until it is decided.
type election struct {
	Ballots map[string]ballot `json:"ballots,omitempty"`
}

type ballot struct {
	// Reach is how much of the primary's stream the node holds, or noReach.
	Reach int64 `json:"reach"`
	// Fresh says that it was following not long before the primary went.
	Fresh  bool `json:"fresh,omitempty"`
	Barred bool `json:"barred,omitempty"`
	// Emptied says that the node is the primary, and has come back with neither its stream nor any key.
	Emptied bool `json:"emptied,omitempty"`
}

const noReach = -1

// reach returns the offset up to which a lineage agrees with the primary's stream, or noReach.
func (sh *shard) reach(lineage []Mark) int64 {
	reach := int64(noReach)
	for i, theirs := range sh.Stream {
		for _, ours := range lineage {
			if ours.ID != theirs.ID {
				continue
			}
			if i > 0 {
				ours.Offset = min(ours.Offset, theirs.Offset)
			}
			reach = max(reach, ours.Offset)
		}
	}
	return reach
}

func (sh *shard) streamID() string {
	if len(sh.Stream) == 0 {
		return ""
	}
	return sh.Stream[0].ID
}

// setStream records the lineage of self, if that is the primary.
func (d *draft) setStream(lineage []Mark) {
	if own := d.own(); own.Primary == d.self && own.streamID() != lineage[0].ID {
		d.edit(own.ID).Stream = append([]Mark{{ID: lineage[0].ID}}, lineage[1:min(len(lineage), maxStreamMarks)]...)
	}
}

// promote makes self its shard's primary.
func (d *draft) promote() {
	own := d.edit(d.own().ID)
	own.Primary, own.Term, own.Epoch = d.self, own.Term+1, d.epoch(own.Group)+1
	own.Election, own.Handover = nil, nil
}

// callElection opens an election, if the primary has no session.
func (d *draft) callElection() {
	if own := d.own(); own.Election == nil && own.Primary != "" && !d.live(own.Primary) {
		d.edit(own.ID).Election = &election{}
	}
}

// vote posts self's ballot, and ends the election if self has won it.
func (d *draft) vote(b ballot, failed map[string]bool) {
	own := d.own()
	if own.Election == nil {
		return
	}
	if old, voted := own.Election.Ballots[d.self]; !voted || old != b {
		ballots := map[string]ballot{}
		maps.Copy(ballots, own.Election.Ballots)
		ballots[d.self] = b
		own = d.edit(own.ID)
		own.Election = &election{ballots}
	}
	switch {
	case d.winner(own, failed) != d.self:
	case own.Primary == d.self:
		d.edit(own.ID).Election = nil
	default:
		d.promote()
	}
}

// winner returns who has won a shard's election, or "" while nobody has.
func (st *state) winner(sh *shard, failed map[string]bool) (winner string) {
	ballots, reach := sh.Election.Ballots, int64(noReach)
	primary, primaryLives := ballots[sh.Primary], st.live(sh.Primary)
	if primaryLives {
		winner, reach = sh.Primary, primary.Reach
	}
	// A primary with other data was restored or imported into. That yields only to a replica which was following just now.
	restored := primaryLives && primary.Reach == noReach && !primary.Emptied
	fresh, onlyCopy := false, false
	for _, m := range sh.Members {
		b, voted := ballots[m.ID]
		switch live := st.live(m.ID); {
		case live && !voted, !live && !failed[m.ID] && !primaryLives:
			return "" // After an outage of etcd, a node without a session may be about to return.
		case !live:
			onlyCopy = onlyCopy || primary.Emptied
			continue
		case m.ID == sh.Primary, b.Reach == noReach, restored && !b.Fresh:
			continue
		case !b.Barred && b.Reach > reach:
			winner, reach = m.ID, b.Reach
		}
		fresh, onlyCopy = fresh || b.Fresh && !b.Barred, true
	}
	// A primary that lacks the stream must not wipe a replica which has it, or may.
	if !primaryLives && !fresh || reach == noReach && onlyCopy {
		return ""
	}
	return winner
}

// resume is the step of a primary that has restarted. It reports whether self may go on as the primary.
func (d *draft) resume(b ballot) bool {
	own := d.own()
	if own.Primary != d.self {
		return false
	}
	if own.Election == nil {
		if !d.hasLiveReplica(own) && !b.Emptied {
			return true
		}
		d.edit(own.ID).Election = &election{}
	}
	d.vote(b, nil)
	return d.own().Election == nil
}

// askHandover is CLUSTER FAILOVER.
func (d *draft) askHandover(id string, force bool) error {
	own := d.own()
	awaited := d.awaited(own.Group)
	switch {
	case own.Primary == d.self:
		return Error("ERR You should send CLUSTER FAILOVER to a replica")
	case own.Primary == "":
		return Error("ERR I'm a replica but my master is unknown to me")
	case !d.live(own.Primary) && !force:
		return Error("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE")
	case !d.live(own.Primary):
		d.edit(own.ID).member(own.Primary).Awaited = false
		d.promote()
	case awaited != "":
		return errAwaiting("ERR", awaited)
	default:
		d.edit(own.ID).Handover = &handover{ID: id, To: d.self, Force: force}
	}
	return nil
}

// handingOver returns the handover in self's shard if it has the id, or nil.
func (d *draft) handingOver(id string) *handover {
	if h := d.own().Handover; h != nil && h.ID == id {
		return h
	}
	return nil
}

// stopAt is the primary's answer to a handover.
func (d *draft) stopAt(id string, offset int64) {
	if h := d.handingOver(id); h != nil && d.own().Primary == d.self {
		stopped := *h
		stopped.Stopped, stopped.Offset = true, offset
		d.edit(d.own().ID).Handover = &stopped
	}
}

// takeOver ends a handover to self, if the primary can no longer write.
func (d *draft) takeOver(id string) {
	if h := d.handingOver(id); h != nil && h.To == d.self && (h.Stopped || !d.live(d.own().Primary)) {
		d.promote()
	}
}

func (d *draft) cancelHandover(id string) {
	if d.handingOver(id) != nil {
		d.edit(d.own().ID).Handover = nil
	}
}
