package saver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	// draftName is the file that is being written. A kill leaves it for the next start to remove.
	draftName = "temp-cairn-save.rdb"
	// ledgerName lists the last few files that were saved here, to tell them from files that must be kept.
	ledgerName = "cairn-saves"
	ledgerSize = 8
	// checkBytes is how much is written between two looks at the free space.
	checkBytes = 4 << 20
	// maxMarginBytes bounds what is left free above the reserve, so that a checkpoint meanwhile does not have writes refused.
	maxMarginBytes = 1 << 30
)

var errNoRoom = errors.New("the file would eat into the disk's reserve; free some space, or write it elsewhere with cairn export --from")

func removeDraft(dir string) { _ = os.Remove(filepath.Join(dir, draftName)) } // Mostly there is none.

func (s *Saver) write(ctx context.Context, conf *settings.Values, snapshot *kv.Snapshot) error {
	removeDraft(conf.Dir)
	defer removeDraft(conf.Dir)
	file, err := os.OpenFile(filepath.Join(conf.Dir, draftName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	note := func(w dataset.Written) {
		s.mu.Lock()
		keys := w.Keys - s.status.Keys
		s.status.Keys, s.status.Total = w.Keys, w.Total
		s.mu.Unlock()
		if conf.RDBKeyDelay > 0 {
			select {
			case <-time.After(time.Duration(keys*conf.RDBKeyDelay) * time.Microsecond):
			case <-snapshot.Context().Done():
			}
		}
	}
	out := &GuardedFile{File: file, Room: s.host.Store.Room, Syncs: conf.RDBIncrementalSync}
	written, err := dataset.Write(ctx, out, snapshot, dataset.WriteOptions{Compress: conf.RDBCompression, NoChecksum: !conf.RDBChecksum, Progress: note})
	if err == nil {
		note(written)
		err = ctx.Err()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	path := filepath.Join(conf.Dir, conf.RDBName)
	if err := s.makeWay(path, file.Name()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(conf.Dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// GuardedFile is a file on the store's disk that stops growing well before the store would have to refuse writes.
type GuardedFile struct {
	File    *os.File
	Room    func() int64 // the store's
	Syncs   bool         // every few megabytes
	allowed int64        // until the next look
	margin  int64        // a quarter of the most room that was seen
}

func (d *GuardedFile) Write(p []byte) (int, error) {
	if int64(len(p)) > d.allowed {
		if d.Syncs {
			if err := d.File.Sync(); err != nil {
				return 0, err
			}
		}
		room := d.Room()
		d.margin = max(d.margin, min(room/4, maxMarginBytes))
		if d.allowed = min(room-d.margin, max(checkBytes, int64(len(p)))); int64(len(p)) > d.allowed {
			return 0, errNoRoom
		}
	}
	d.allowed -= int64(len(p))
	return d.File.Write(p)
}

// makeWay enters the draft in the ledger. If the file that it is to replace was not saved here,
// such as the one that was imported, that gets another name.
func (s *Saver) makeWay(path, draft string) error {
	dir := filepath.Dir(path)
	ledger, err := readLedger(dir)
	if err != nil {
		return err
	}
	switch old, err := fingerprint(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !slices.Contains(ledger, old):
		kept, err := keep(path)
		if err != nil {
			return fmt.Errorf("keeping the original file: %w", err)
		}
		s.host.Log().Info("kept the file that was there before under another name", "file", kept)
	}
	mark, err := fingerprint(draft)
	if err != nil {
		return err
	}
	ledger = append(ledger[max(len(ledger)-ledgerSize+1, 0):], mark)
	return renameio.WriteFile(filepath.Join(dir, ledgerName), []byte(strings.Join(ledger, "\n")+"\n"), 0o600, renameio.WithTempDir(dir))
}

func readLedger(dir string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(dir, ledgerName))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.Fields(string(text)), err
}

// IsLatest reports whether a file is the last one that was saved in its folder.
func IsLatest(path string) bool {
	ledger, _ := readLedger(filepath.Dir(path))
	mark, err := fingerprint(path)
	return err == nil && len(ledger) > 0 && ledger[len(ledger)-1] == mark
}

// Disown has the next save keep the file that is in a folder, even if it was once saved there.
func Disown(dir string) error { return os.RemoveAll(filepath.Join(dir, ledgerName)) }

// fingerprint names an RDB by its size and the checksum that it ends in.
func fingerprint(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		return "", fmt.Errorf("%s is a folder", path)
	}
	end := make([]byte, min(8, info.Size()))
	_, err = file.ReadAt(end, info.Size()-int64(len(end)))
	return fmt.Sprintf("%d-%x", info.Size(), end), err
}

// keep renames a file to the first free name for an original.
func keep(path string) (string, error) {
	name := path + ".original"
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return name, os.Rename(path, name)
		} else if err != nil {
			return "", err
		}
		name = fmt.Sprintf("%s.original.%d", path, n)
	}
}
