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
	if j.file != nil {
		j.retired = append(j.retired, j.file)
	}
	j.file, j.fileBytes = file, 0
	j.starts = append(j.starts, start)
	return nil
}

// LimitSegments ends segments at this size, if that is less than Options.SegmentBytes.
func (j *Journal) LimitSegments(bytes int64) { j.segmentLimit.Store(min(bytes, j.opts.SegmentBytes)) }

// Roll lets Trim remove the last segment too, by starting an empty one. It does nothing unless the
// stream ends at offset and is synced, or if there is little to gain.
func (j *Journal) Roll(offset int64) error {
	const least = 128 << 10
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	j.writeMu.Lock()
	if j.fileBytes < least || j.written.Load() != offset || j.synced.Load() != offset {
		j.writeMu.Unlock()
		return nil
	}
	err := j.startSegment(offset)
	j.writeMu.Unlock()
	if err == nil {
		err = SyncDir(j.opts.FS, j.opts.Dir)
	}
	if err != nil {
		return err // The old file stays retired, so the next Sync takes care of the new one's name.
	}
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	j.durable = offset
	old := j.retired[0]
	j.retired = j.retired[1:]
	return old.Close()
}

// Trim removes the segments that lie wholly before offset, which must be synced.
// Calls must not overlap.
func (j *Journal) Trim(offset int64) error {
	j.writeMu.Lock()
	starts, durable := j.starts, j.durable
	j.writeMu.Unlock()
	// The segment that holds the byte before offset stays while its successor may not be durable.
	for i := 0; i+1 < len(starts) && (starts[i+1] < offset || starts[i+1] == offset && offset == durable); i++ {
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
