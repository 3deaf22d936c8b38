package settings

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/kv"
)

func load(t *testing.T, text string, args ...string) (*Registry, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("redis.conf", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(append([]string{"redis.conf"}, args...)...)
}

func TestCommandLineOverridesFile(t *testing.T) {
	r, err := load(t, "port 1\nMaxMemory 64MB\nappendfsync ALWAYS\nbind 127.0.0.1 -::1\nsave \"\"\nhash-max-ziplist-value 1kb", "--port", "2")
	if err != nil {
		t.Fatal(err)
	}
	v := r.Values()
	if v.Port != 2 || v.MaxMemory != 64<<20 || v.AppendFsync != kv.SyncAlways || !slices.Equal(v.Bind, []string{"127.0.0.1", "-::1"}) {
		t.Errorf("got %+v", v)
	}
	if !slices.Contains(r.All(), Pair{"hash-max-listpack-value", "1024"}) {
		t.Errorf("an alias did not set its setting: %v", r.All())
	}
}

func TestEveryBadDirectiveIsNamed(t *testing.T) {
	_, err := load(t, "prot 1\nport 1 # why\nport\nport x\nmaxmemory 1mb\nappendonly off\nsave 60\ndir \"\"", "--databases", "0")
	want := `redis.conf:1: "prot": this version of Cairn has no such setting
redis.conf:2: "port": a comment must be on a line of its own
redis.conf:3: "port": takes one value, but has 0
redis.conf:4: "port": cannot be "x": argument couldn't be parsed into an integer
redis.conf:5: "maxmemory": cannot be "1mb": argument must be at least 32mb, or 0 for the default
redis.conf:6: "appendonly": cannot be "off": argument must be 'yes' or 'no'
redis.conf:7: "save": takes pairs of seconds and changes, as in "save 3600 1 300 100", or "" for none
redis.conf:8: "dir": cannot be "": argument must be a path
command line: "databases": cannot be "0": argument must be between 1 and 65536 inclusive`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestDefaultBudget(t *testing.T) {
	r := New()
	budget := r.Values().MaxMemory
	if budget < kv.MinMemoryBytes || budget > SystemMemory() {
		t.Errorf("a budget of %d on a machine with %d", budget, SystemMemory())
	}
	for _, text := range []string{"32mb", "0"} {
		if err := r.Set(Pair{"maxmemory", text}); err != nil {
			t.Fatal(err)
		}
	}
	if got := r.Values().MaxMemory; got != budget {
		t.Errorf("0 gave %d, want the default %d", got, budget)
	}
}

func TestWhatIsShownCanBeGivenBack(t *testing.T) {
	var args []string
	shown := New().All()
	for _, pair := range shown {
		args = append(args, "--"+strings.ToUpper(pair.Name), pair.Value)
	}
	r, err := Load(args...)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(r.All(), shown) {
		t.Errorf("got %v\nwant %v", r.All(), shown)
	}
}
