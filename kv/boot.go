package kv

import (
	"bytes"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Only a power cut leaves holes in what was written but not synced. So the journal's folder notes the
// boot in which it was last recovered: while that lasts, a hole is damage, and not a torn tail.
const bootFile = "boot"

// bootID is empty where the system has none, and for a file system that is not the machine's own.
func (s *Store) bootID() []byte {
	if s.opts.FS != vfs.Default {
		return nil
	}
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
}

func (s *Store) bootPath() string { return s.opts.FS.PathJoin(s.path(journalDir), bootFile) }

func (s *Store) sameBoot() bool {
	noted, _ := readFile(s.opts.FS, s.bootPath(), 64)
	return len(noted) > 0 && bytes.Equal(noted, s.bootID())
}

// noteBoot follows the journal's recovery.
func (s *Store) noteBoot() {
	if id := s.bootID(); len(id) > 0 && !s.sameBoot() {
		_ = replaceFile(s.opts.FS, s.bootPath(), id) // Without it, recovery allows for a power cut.
	}
}
