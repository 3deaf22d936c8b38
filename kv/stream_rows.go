package kv

// These methods work on the rows of a stream's second tree. Keys are built one at a time, from
// blank to hold.

func (s Stream) blank() []byte { return s.r.tx.keyBuf[:0] }

func (s Stream) hold(key []byte) []byte {
	s.r.tx.keyBuf = key
	return key
}

func (s Stream) tagKey(tag byte) []byte { return s.hold(append(s.blank(), tag)) }

func (s Stream) row(key []byte) ([]byte, bool) {
	var p path
	return s.r.tree(orderTree).find(&p, key)
}

// indexedRow is row for one that an index points to.
func (s Stream) indexedRow(key []byte) []byte {
	value, ok := s.row(key)
	if !ok {
		must(damaged("a stream's index names a row that is missing"))
	}
	return value
}

// rowOfRank is like rowAt, but never pauses.
func (s Stream) rowOfRank(rank int) (key, value []byte) {
	var p path
	s.r.tree(orderTree).seekRank(&p, rank)
	return p.row()
}

// loadPath reads what insertRow or removeRow needs.
func (s Stream) loadPath(key []byte) {
	if t := s.r.tree(orderTree); t.root.level > 1 {
		var p path
		t.seekKey(&p, key)
	}
}

// putRow writes a row that has been looked up.
func (s Stream) putRow(key, value []byte) {
	var p path
	t := s.r.tree(orderTree)
	if _, exists := t.find(&p, key); exists {
		t.set(&p, value)
	} else {
		t.insert(&p, key, value)
	}
	s.r.stream |= streamBookkeeping
}

// insertRow adds a row that is not there.
func (s Stream) insertRow(key, value []byte) { s.r.tree(orderTree).push(key, value) }

// removeRow removes a row that is there.
func (s Stream) removeRow(key []byte, valueLen int) {
	var p path
	t := s.r.tree(orderTree)
	t.seekKey(&p, key)
	t.removeKey(&p, key, valueLen)
	s.r.stream |= streamBookkeeping
}

// takeRow removes a row that has been looked up.
func (s Stream) takeRow(key []byte) { s.removeRow(key, len(s.indexedRow(key))) }

func (s Stream) rowsBefore(key []byte) int {
	count, _ := s.r.tree(orderTree).countBefore(key)
	return count
}

// rowsUnder returns the ranks of the rows that start with prefix, whose last byte it uses up.
func (s Stream) rowsUnder(prefix []byte) (from, to int) {
	from = s.rowsBefore(prefix)
	prefix[len(prefix)-1]++
	return from, s.rowsBefore(prefix)
}

func (s Stream) removeRows(from, to int) {
	if from < to {
		s.r.tree(orderTree).removeRange(from, to)
	}
}
