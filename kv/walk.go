package kv

import "github.com/cairndb/cairn/codec"

// A walk of up to this many rows leaves them in memory even if that pushes others out.
const cachedWalkRows = 1024

// walk visits the rows of ranks [from, to) of a key's tree, or of its packed records, until visit
// returns false. It holds one run at a time, and pauses between runs.
func (r *ref) walk(index, from, to int, reverse bool, visit func(key, value []byte) bool) {
	tx := r.tx
	if from >= to {
		return
	}
	tx.pause(0)
	if !r.large() {
		tx.pinned++
		r.pack().walk(from, to, reverse, visit)
		tx.pinned--
		return
	}
	var spare *rows
	if to-from > cachedWalkRows {
		spare = spareRows.Get().(*rows)
		defer spare.recycle()
	}
	for {
		t := r.tree(index)
		var p path
		rank, step := from, 1
		if reverse {
			rank, step = to-1, -1
		}
		t.seekRun(&p, rank)
		into := spare
		if into != nil && t.obj.roomy() {
			into = nil
		}
		run := t.run(p.nodes[1], p.at[1], into)
		n := min(to-from, run.len()-p.at[0])
		if reverse {
			n = min(to-from, p.at[0]+1)
			to -= n
		} else {
			from += n
		}
		tx.pinned++
		more, effort := true, 0
		for i := p.at[0]; n > 0 && more; i, n = i+step, n-1 {
			key, value := run.row(i)
			effort += len(key) + len(value) + rowOverhead
			more = visit(key, value)
		}
		tx.pinned--
		if !more || from == to {
			tx.effort += effort
			return
		}
		tx.pause(effort)
	}
}

// rowAt returns the row at a rank of a key's tree, or of its packed records.
func (r *ref) rowAt(index, rank int) (key, value []byte) {
	r.tx.pause(rowOverhead)
	if !r.large() {
		p := r.pack()
		key, value, _ = codec.Record(p, p.offset(rank))
		return key, value
	}
	var p path
	r.tree(index).seekRank(&p, rank)
	return p.row()
}

// length is the number of elements in a collection, as one of its trees counts them.
func (r *ref) length(index int) int {
	if r.large() {
		return int(r.tree(index).count)
	}
	return r.pack().len()
}

// take visits the n elements at one end of a list or sorted set, outermost first, and removes them.
// Many of them are removed first, and then read from a view while the client takes the reply.
func (r *ref) take(index int, end End, n int, remove func(from, to int), visit func(key, value []byte) bool) {
	from, to := 0, n
	if end == Tail {
		to = r.length(index)
		from = to - n
	}
	if r.large() {
		if t := r.tree(index); n > 1 && t.size/t.count*int64(n) > int64(r.tx.store.layout.streamBytes) {
			before := r.frozen()
			remove(from, to)
			r.tx.finish()
			before.walk(index, from, to, end == Tail, visit)
			return
		}
	}
	r.walk(index, from, to, end == Tail, visit)
	remove(from, to)
}

// writing precedes a write of so many bytes, so that a scratch key can reach the disk as it grows.
func (r *ref) writing(bytes int) {
	if r.private {
		r.tx.spend(2 * (bytes + 4*rowOverhead))
	}
}
