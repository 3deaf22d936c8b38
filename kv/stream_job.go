package kv

import (
	"bytes"
	"math"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// Job is a change to any number of a stream's rows, which may not all fit in memory. A command
// calls Prepare before its first change, Start among its changes, and Tx.Conclude after them.
//
// Start does one batch. Conclude commits, and does the rest with the key reserved. A checkpoint that
// falls in between records what is left, and recovery finishes that before anything else.
type Job struct {
	codec.StreamJob
	from, to int
}

// Refs says what becomes of an entry that is to be removed, but that a group refers to.
type Refs uint8

// The choices.
const (
	KeepRefs   Refs = iota // it goes, and its id stays pending
	DeleteRefs             // it goes from the pending lists too
	AckedOnly              // it stays
)

// TrimJob removes the first n entries, as far as refs allows.
func (s Stream) TrimJob(n int, refs Refs) Job {
	job := Job{to: n}
	switch {
	case n == 0 || refs == KeepRefs || s.GroupCount() == 0:
		job.Kind = codec.CutJob
	case refs == DeleteRefs:
		job.Kind = codec.CutPendingJob
	default:
		job.Kind = codec.CutAckedJob
	}
	return job
}

// DeliverJob makes the entries of ranks [from, to) pending for a consumer, as delivered once.
func (g *Group) DeliverJob(c Consumer, from, to int) Job { return g.job(codec.DeliverJob, c, from, to) }

// RereadJob counts another delivery of n of a consumer's pending entries, from an id on. It leaves
// alone those that are no longer in the stream.
func (g *Group) RereadJob(c Consumer, first StreamID, n int) Job {
	from := g.PendingBetween(c.Number, first, first).from - g.s.rowsBefore(g.listPrefix(c.Number))
	return g.job(codec.RereadJob, c, from, from+n)
}

func (g *Group) job(kind codec.StreamJobKind, c Consumer, from, to int) Job {
	return Job{codec.StreamJob{Kind: kind, Group: g.Number, Consumer: c.Number, TimeMs: g.s.r.tx.Now()}, from, to}
}

// Redelivered is a count of deliveries after one more.
func Redelivered(deliveries int64) int64 { return min(deliveries, math.MaxInt64-1) + 1 }

func (s Stream) jobGroup(job Job) Group {
	return Group{StreamGroup: codec.StreamGroup{Number: job.Group}, s: s}
}

// batchIDs returns the ids that a job deals with next, in Tx.valueBuf.
func (s Stream) batchIDs(job Job) []byte {
	tx := s.r.tx
	const bytesPerID = 4 * rowOverhead
	n := tx.store.layout.streamBytes / bytesPerID
	t, rank := s.r.tree(mainTree), job.from
	switch job.Kind {
	case codec.RereadJob, codec.DisownJob:
		g := s.jobGroup(job)
		t, rank = s.r.tree(orderTree), rank+s.rowsBefore(g.listPrefix(job.Consumer))
	case codec.CutPendingJob, codec.CutAckedJob:
		n /= s.GroupCount()
	default:
	}
	// A trim that is being prepared may count an entry that is about to be added.
	end := min(rank+min(max(n, 2), job.to-job.from), int(t.count))
	ids := tx.valueBuf[:0]
	for size := 0; rank < end && size <= 4*tx.store.layout.streamBytes; {
		var p path
		t.seekRank(&p, rank)
		leaf := p.nodes[0]
		for i := p.at[0]; i < leaf.len() && rank < end; i, rank = i+1, rank+1 {
			key := leaf.key(i)
			ids = append(ids, key[len(key)-codec.StreamIDSize:]...)
		}
		size += leaf.bytesOf(0, leaf.len())
	}
	tx.valueBuf = ids
	return ids
}

// Prepare reads all that Start needs.
func (s Stream) Prepare(job Job) {
	if job.from == job.to || !s.Exists() {
		return
	}
	if job.Kind == codec.CutJob {
		if n := min(job.to, s.Len()); n > 0 {
			s.r.tree(mainTree).loadRange(0, n)
		}
		return
	}
	g := s.jobGroup(job)
	for stored := range slices.Chunk(s.batchIDs(job), codec.StreamIDSize) {
		switch id := codec.StreamIDAtEnd(stored); job.Kind {
		case codec.RereadJob:
			s.Has(id)
			fallthrough
		case codec.DeliverJob:
			g.LoadPut(Pending{ID: id, Owner: job.Consumer, TimeMs: job.TimeMs})
		case codec.DisownJob:
			g.LoadAck(id)
		default:
			s.LoadAckAll(id)
		}
	}
}

// Start does the first batch of a job, and leaves any more to Tx.Conclude.
func (s Stream) Start(job Job) {
	if job.from == job.to {
		return
	}
	if job.Kind >= codec.CutJob {
		s.r.stream |= StreamTrimmed
	}
	if job = s.doBatch(job); job.from < job.to {
		s.r.touch() // The batch may have changed nothing, but no checkpoint may record the job ahead of the journal.
		s.r.job = &codec.Trim{DB: s.r.db, Name: bytes.Clone(s.r.name), From: job.from, To: job.to, Stream: job.StreamJob}
	}
}

// doBatch returns what is left of a job after one batch.
func (s Stream) doBatch(job Job) Job {
	if job.Kind == codec.CutJob {
		s.r.tree(mainTree).removeRange(0, job.to)
		return Job{}
	}
	g := s.jobGroup(job)
	for stored := range slices.Chunk(s.batchIDs(job), codec.StreamIDSize) {
		id, removed := codec.StreamIDAtEnd(stored), false
		switch job.Kind {
		case codec.DeliverJob:
			g.Put(Pending{ID: id, Owner: job.Consumer, TimeMs: job.TimeMs, Deliveries: 1})
		case codec.RereadJob:
			if p, _ := g.Pending(id); s.Has(id) {
				p.TimeMs, p.Deliveries = job.TimeMs, Redelivered(p.Deliveries)
				g.Put(p)
			}
		case codec.DisownJob:
			removed = g.Ack(id)
		case codec.CutPendingJob:
			s.AckAll(id)
			removed = s.removeEntry(id)
		default:
			removed = !s.Needed(id) && s.removeEntry(id)
		}
		if removed {
			job.to--
		} else {
			job.from++
		}
	}
	return job
}

// continueJob does the next batch of the key's unfinished job.
func (s Stream) continueJob() {
	left := s.r.job
	job := Job{left.Stream, left.From, left.To}
	s.Prepare(job)
	job = s.doBatch(job)
	if left.From, left.To = job.from, job.to; job.from == job.to {
		s.r.job = nil
		s.r.tx.store.removeTrim(left)
	}
}

// FinishNow does the rest of the stream's job in one piece, for a command that names the stream again.
func (s Stream) FinishNow() {
	for s.r.job != nil {
		s.continueJob()
	}
}

// Long reports whether a reply of n entries is too long to be built under the stream's lock.
func (s Stream) Long(n int) bool {
	t := s.r.tree(mainTree)
	return n > 1 && (t.size/max(t.count, 1)+rowOverhead)*int64(n) > int64(s.r.tx.store.layout.streamBytes)
}

// LoadRange reads the entries of ranks [from, to), which must not be Long, for use after a change.
func (s Stream) LoadRange(from, to int) {
	for t := s.r.tree(mainTree); from < to; {
		var p path
		t.seekRank(&p, from)
		from += p.nodes[0].len() - p.at[0]
	}
}

// Conclude ends a command's changes, which it must have journaled by now, and finishes its jobs.
// It may go on reading for its reply: what it has loaded, or with longReply anything, from a view.
func (tx *Tx) Conclude(longReply bool) {
	for _, r := range tx.refs {
		if r.job != nil {
			tx.store.addTrim(r.job)
		}
	}
	for _, r := range tx.refs {
		Stream{Key{r}}.finishJob()
	}
	if (longReply || tx.committed) && !tx.batching && tx.sink != nil {
		tx.commit()
		tx.detach()
	}
}

func (s Stream) finishJob() {
	for tx := s.r.tx; s.r.job != nil; s.continueJob() {
		tx.commit()
		tx.spend(tx.store.layout.burstEffort)
	}
}

// resumeJob finishes a job that the last checkpoint caught midway.
func (tx *Tx) resumeJob(left *codec.Trim) error {
	s, err := tx.Stream(left.Name)
	if err != nil || !s.Exists() {
		return &StorageError{Err: damaged("an unfinished change has lost its stream")}
	}
	tx.committed, s.r.job = true, left
	s.finishJob()
	return nil
}
