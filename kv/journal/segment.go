package journal

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const segmentSuffix = ".journal"

func (j *Journal) segmentPath(start int64) string {
	return j.opts.FS.PathJoin(j.opts.Dir, fmt.Sprintf("%020d%s", start, segmentSuffix))
}

// Segments returns the starting offsets of the segment files in dir, in order.
func Segments(fs vfs.FS, dir string) ([]int64, error) {
	names, err := fs.List(dir)
	var starts []int64
	for _, name := range names {
		digits, ok := strings.CutSuffix(name, segmentSuffix)
		if start, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			starts = append(starts, int64(start))
		}
	}
	slices.Sort(starts)
	return starts, err
}

// startSegment makes a new segment the one that is written to. The next Sync makes its name durable.
func (j *Journal) startSegment(start int64) error {
	file, err := j.opts.FS.Create(j.segmentPath(start), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Only an optimisation, which not every file system offers. A write reports a real lack of space.
	_ = file.Preallocate(0, j.opts.SegmentBytes)
	if j.file != nil {
		j.retired = append(j.retired, j.file)
	}
	j.file, j.fileBytes = file, 0
	j.starts = append(j.starts, start)
	return nil
}

// Trim removes the segments that lie wholly before offset, which must be synced.
// Calls must not overlap.
func (j *Journal) Trim(offset int64) error {
	j.writeMu.Lock()
	starts := j.starts
	j.writeMu.Unlock()
	// The segment that holds the byte before offset stays, since its successor may not be durable yet.
	for i := 0; i+1 < len(starts) && starts[i+1] < offset; i++ {
		if err := j.opts.FS.Remove(j.segmentPath(starts[i])); err != nil {
			return err
		}
		j.writeMu.Lock()
		j.starts = j.starts[1:]
		j.writeMu.Unlock()
	}
	return nil
}

// Start is the first offset that the segments hold.
func (j *Journal) Start() int64 {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if len(j.starts) == 0 {
		return j.written.Load()
	}
	return j.starts[0]
}

// Size is about the bytes that the segments hold.
func (j *Journal) Size() int64 {
	start := j.Start()
	return max(j.written.Load()-start, 0)
}

// SyncDir makes the names in a folder durable.
func SyncDir(fs vfs.FS, dir string) error {
	d, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
