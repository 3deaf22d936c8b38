package saver

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/settings"
)

func TestRulesArePaced(t *testing.T) {
	now, rules := time.Now(), []settings.SaveRule{{Seconds: 60, Changes: 1}, {Seconds: 1, Changes: 100}}
	for _, c := range []struct {
		changes     int64
		ago, took   time.Duration
		failed, due bool
	}{
		{0, time.Hour, 0, false, false},
		{1, 59 * time.Second, 0, false, false},
		{1, time.Minute, 0, false, true},
		{100, time.Second, 0, false, true},
		{100, 89 * time.Second, 10 * time.Second, false, false},
		{100, 90 * time.Second, 10 * time.Second, false, true},
		{100, 4 * time.Second, 0, true, false},
		{100, 5 * time.Second, 0, true, true},
	} {
		status := Status{Changes: c.changes, LastSave: now.Add(-c.ago), Ended: now.Add(-c.ago), LastDuration: c.took}
		if status.due(rules, now, c.failed) != c.due {
			t.Errorf("%+v is not so", c)
		}
	}
}

func TestFileStopsShortOfTheReserve(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	const piece = 1000
	room := int64(100 * piece)
	guarded := &GuardedFile{File: file, Room: func() int64 { return room }}
	for err == nil && room > 0 {
		var n int
		n, err = guarded.Write(make([]byte, piece))
		room -= int64(n)
	}
	if !errors.Is(err, errNoRoom) || room != 25*piece {
		t.Errorf("stopped with %d bytes of room: %v", room, err)
	}
}
