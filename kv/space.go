package kv

import "math"

func (s *Store) reserve() int64 { return 2*segmentBytes + min(s.meter.limit.Load(), 1<<30) }

// Room is how many bytes may be written to the data folder's file system before it is down to the
// reserve. It asks the file system each time, and is never negative.
func (s *Store) Room() int64 {
	usage, err := s.opts.FS.GetDiskUsage(s.opts.Dir)
	if err != nil {
		return math.MaxInt64
	}
	return max(int64(usage.AvailBytes)-s.reserve(), 0)
}

// watchDisk refuses growth while the free space could not take the journal and a checkpoint.
func (s *Store) watchDisk() {
	usage, err := s.opts.FS.GetDiskUsage(s.opts.Dir)
	if err != nil {
		return
	}
	reserve := s.reserve()
	full := usage.AvailBytes < uint64(reserve)
	switch was := s.diskFull.Swap(full); {
	case full && !was:
		s.opts.Logger.Error("the disk is nearly full: refusing writes that add data", "free_bytes", usage.AvailBytes, "reserve_bytes", reserve)
	case was && !full:
		s.opts.Logger.Info("the disk has room again: accepting writes")
	}
}
