package progress

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestPlainLines(t *testing.T) {
	for _, c := range []struct {
		unit        Unit
		done, total int64
		want        string
	}{
		{Bytes, 250e6, 1e9, "job: 250.0 MB of 1.0 GB (25%), 25.0 MB/s, 30s left"},
		{Bytes, 999_999, 0, "job: 1.0 MB, 100.0 kB/s"},
		{Bytes, 0, 100, "job: 0 B, 0 B/s"},
		{Keys, 50, 100, "job: 50 keys of 100 keys (50%), 5 keys/s, 10s left"},
	} {
		b := Start(io.Discard, "job", c.unit, c.total)
		b.Add(c.done)
		if got := b.line(10 * time.Second); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		b.Finish()
	}
}

func TestDrawingFollowsALateTotal(t *testing.T) {
	var out strings.Builder
	b := Start(&out, "job", Bytes, 0)
	b.mu.Lock()
	b.drawn = b.newDrawing()
	b.mu.Unlock()
	b.show()
	b.SetTotal(2000)
	b.Set(1000)
	b.show()
	b.Finish()
	if !strings.Contains(out.String(), "50%") {
		t.Errorf("drew %q", out.String())
	}
}
