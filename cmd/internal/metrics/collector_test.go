package metrics

import (
	"strconv"
	"testing"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/kv"
)

func TestEveryMetricHasItsField(t *testing.T) {
	store, err := kv.Open(kv.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Abandon()
	engine := commands.NewServer(store, nil)
	if err := engine.Recover(); err != nil {
		t.Fatal(err)
	}
	fields := engine.Figures().Fields
	for _, m := range fromInfo {
		if _, err := strconv.ParseInt(fields[m.field], 10, 64); err != nil && m.field != "master_last_io_seconds_ago" {
			t.Errorf("INFO's %s: %v", m.field, err)
		}
	}
}
