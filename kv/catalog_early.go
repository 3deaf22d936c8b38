package kv

import "sync"

// earlyTables are those that a compaction has written, and Pebble has yet to list. A big compaction ends with
// a hundred of them, and reading them all then would hold commands up.
type earlyTables struct {
	mu     sync.Mutex
	byPath map[string]*table
}

// readEarly passes over a failure, since the table may have been abandoned. If not, loadTable meets it again.
func (s *Store) readEarly(path string) {
	t, k, e := new(table), &s.cataloguer, &s.cataloguer.early
	if k.current.Load() == nil || !k.hasFilesToSpare() || s.opts.FS.PathDir(path) != s.path(tablesDir) || s.readTable(t, path) != nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if k.current.Load() == nil { // It has been given up meanwhile.
		t.close()
		return
	}
	if e.byPath == nil {
		e.byPath = map[string]*table{}
	}
	e.byPath[path] = t
}

// take returns nil for a table that is not among them.
func (e *earlyTables) take(path string) *table {
	e.mu.Lock()
	defer e.mu.Unlock()
	t := e.byPath[path]
	delete(e.byPath, path)
	return t
}

func (e *earlyTables) closeAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.byPath {
		t.close()
	}
	clear(e.byPath)
}
