package simtest

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// fault is a kind of file operation that can be made to fail. Writes to Pebble's
// MANIFEST are not among them: Pebble answers those by ending the process.
type fault string

const (
	tableRead    fault = "table read"
	tableWrite   fault = "table write"
	journalWrite fault = "journal write"
)

func faultOf(op errorfs.Op) fault {
	switch op.Kind {
	case errorfs.OpFileReadAt:
		if strings.HasSuffix(op.Path, ".sst") {
			return tableRead
		}
	case errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileWriteAt, errorfs.OpFileSync, errorfs.OpFileSyncData:
		if strings.HasSuffix(op.Path, ".sst") {
			return tableWrite
		}
		if strings.Contains(op.Path, "journal") {
			return journalWrite
		}
	}
	return ""
}

// disk is a file system in memory that can fail and lose power.
type disk struct {
	files *vfs.MemFS

	mu       sync.Mutex
	rng      *rand.Rand
	fault    fault
	spared   int // operations of that kind that succeed first
	failures int // and how many then fail
	injected []fault
	cutIn    int        // writes until the power goes; 0: never
	image    *vfs.MemFS // what the power cut left
}

func (d *disk) fs() vfs.FS { return errorfs.Wrap(d.files, errorfs.InjectorFunc(d.inject)) }

func (d *disk) inject(op errorfs.Op) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cutIn > 0 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		if d.cutIn--; d.cutIn == 0 {
			d.cutLocked()
		}
	}
	if d.failures == 0 || faultOf(op) != d.fault {
		return nil
	}
	if d.spared > 0 {
		d.spared--
		return nil
	}
	d.failures--
	d.injected = append(d.injected, d.fault)
	return errorfs.ErrInjected
}

// fail makes some coming operations fail, in place of any that were to.
func (d *disk) fail(f fault, spared, failures int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault, d.spared, d.failures = f, spared, failures
}

// hasFailed reports whether an operation of one of these kinds has failed.
func (d *disk) hasFailed(kinds ...fault) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(kinds, func(f fault) bool { return slices.Contains(d.injected, f) })
}

// readsMayFail reports whether a read is due to fail, or has failed: a command
// may yet share a read of background work that has.
func (d *disk) readsMayFail() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.fault == tableRead && d.failures > 0 || slices.Contains(d.injected, tableRead)
}

// cutAfter cuts the power just before the nth write from now, or at once for 0.
// The server runs on unaware, but nothing more that it writes will count.
func (d *disk) cutAfter(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cutIn = n; n == 0 {
		d.cutLocked()
	}
}

func (d *disk) cutLocked() {
	if d.image == nil {
		percent := []int{0, 0, 30, 70, 95, 100}[d.rng.IntN(6)]
		d.image = d.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: d.rng})
	}
}

// afterCut returns what the power cut left, or nil if there has been none.
func (d *disk) afterCut() *vfs.MemFS {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.image
}

// afterExit returns the files as the end of the process leaves them: whole.
func (d *disk) afterExit() *vfs.MemFS {
	return d.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}
