//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// usage is what the server and the generator have used since they started.
type usage struct {
	serverCPU, clientCPU time.Duration
	peakRSSBytes         float64
}

func (s *server) usage() (usage, error) {
	serverCPU, serverErr := cpuTime(s.process.Pid())
	clientCPU, clientErr := cpuTime(os.Getpid())
	peak, peakErr := peakRSS(s.process.Pid())
	return usage{serverCPU, clientCPU, float64(peak)}, errors.Join(serverErr, clientErr, peakErr)
}

// cpuTime covers all threads, and finished children such as Redis's log rewriter.
func cpuTime(pid int) (time.Duration, error) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// Of the fields after the program's name, these are its children's user and system time.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(fields[13:15], " "), &user, &system)
	var own unix.Timespec
	clock := ^int32(pid)<<3 | 2 // as clock_getcpuclockid makes it
	err = errors.Join(err, unix.ClockGettime(clock, &own))
	return time.Duration(own.Nano()) + (user+system)*tick, err
}

func peakRSS(pid int) (size, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes size
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		return 0, fmt.Errorf("reading VmHWM of process %d: %w", pid, err)
	}
	return kilobytes * kilobyte, nil
}

// resetPeakRSS lowers VmHWM to the present RSS.
func (s *server) resetPeakRSS() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.process.Pid()), []byte("5"), 0)
}

// keepTablesUncached keeps dropping the table files under dir from the page
// cache, so that reads reach the device. Files come and go as it runs, so it
// passes over those that it cannot open.
func keepTablesUncached(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if ext := filepath.Ext(path); ext != ".sst" && ext != ".blob" {
				return nil
			}
			if file, err := os.Open(path); err == nil {
				_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
				_ = file.Close()
			}
			return nil
		})
	}
}

// diskUsage is the space that the files under dir take. It passes over those that go as it looks.
func diskUsage(dir string) (total size) {
	counted := map[uint64]bool{} // A backup under way has hard links to the tables.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if stat := (unix.Stat_t{}); unix.Lstat(path, &stat) == nil && !counted[stat.Ino] {
			counted[stat.Ino] = true
			total += size(stat.Blocks * 512)
		}
		return nil
	})
	return total
}
