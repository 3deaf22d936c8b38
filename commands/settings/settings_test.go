package settings

import (
	"errors"
	"fmt"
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
	_, err := load(t, "prot 1\nport 1 # why\nport\nport x\nloadmodule m.so\ngopher-enabled yes\nhz often\ndir \"\"\nport=1", "--databases", "0")
	want := `redis.conf:1: "prot": this version of Cairn has no such setting
redis.conf:2: "port": a comment must be on a line of its own
redis.conf:3: "port": takes one value, but has 0
redis.conf:4: "port": cannot be "x": argument couldn't be parsed into an integer
redis.conf:5: "loadmodule": Cairn cannot load modules, and their commands and data types would be missing
redis.conf:6: "gopher-enabled": cannot be "yes": Cairn does not speak Gopher
redis.conf:7: "hz": cannot be "often": argument couldn't be parsed into an integer
redis.conf:8: "dir": cannot be "": argument must be a path
redis.conf:9: "port": must be followed by a plain space, and then its value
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

func TestErrorsShowNoPassword(t *testing.T) {
	for _, line := range []string{
		"requirepass hunter2 more", "requirepass \"hunter2", "requirepass=hunter2", "requirepass\u00a0hunter2", "requirepas hunter2", "requirepass\nhunter2",
		"user u on\n>hunter2 ~*", "masterauth hunter2 # why", "port 1 requirepass hunter2", "replicaof 127.0.0.1 1 masterauth hunter2", "loadmodule m hunter2",
	} {
		if _, err := load(t, line); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.HasPrefix(err.Error(), "redis.conf:") {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestIgnoredDirectivesAreListedOnce(t *testing.T) {
	r, err := load(t, "hz 1\nport 1\nHZ 2\nslave-lazy-flush YES\nprimaryauth x")
	check(t, err)
	before := r.Values()
	check(t, r.Set(Pair{"hz", "3"}, Pair{"activedefrag", "no"}))
	flush, _ := r.Get("Replica-Lazy-Flush")
	if got := fmt.Sprint(before.Ignored, r.Values().NewlyIgnored(before), flush, before.Replica.Password); got != "[hz slave-lazy-flush] [activedefrag]yesx" {
		t.Errorf("got %s", got)
	}
}

func TestInertDefaultsAreValid(t *testing.T) {
	values := New().Values()
	for _, s := range table {
		if s.Inert && (s.value.set(values, s.Default) != nil || s.value.get(values) != s.Default) {
			t.Errorf("%s cannot be %q", s.Name, s.Default)
		}
	}
}

func TestLowBudgetIsRaised(t *testing.T) {
	r, err := load(t, "maxmemory 2mb")
	check(t, err)
	if shown, _ := r.Get("maxmemory"); shown != "2097152" || r.Values().MaxMemory != kv.MinMemoryBytes {
		t.Errorf("it shows %s, and is %d", shown, r.Values().MaxMemory)
	}
}

func TestProtectedSettings(t *testing.T) {
	r := New()
	if err := r.Set(Pair{"dbfilename", "a.rdb"}); !strings.HasSuffix(fmt.Sprint(err), "can't set protected config") {
		t.Errorf("without leave: %v", err)
	}
	check(t, r.SetProtected(Pair{"dbfilename", "a.rdb"}, Pair{"dir", "data"}))
	if err := r.SetProtected(Pair{"dir", "other"}); !strings.Contains(fmt.Sprint(err), "cannot move") {
		t.Errorf("another dir: %v", err)
	}
}

func TestFailedWatcherRestoresTheValues(t *testing.T) {
	r := New()
	var seen []int64
	r.Watch(func(_, after *Values) error {
		seen = append(seen, after.MaxClients)
		return errors.New("no")
	})
	if err := r.Set(Pair{"maxclients", "5"}); err == nil || r.Values().MaxClients != 10000 || !slices.Equal(seen, []int64{5, 10000}) {
		t.Errorf("error %v, and the watcher saw %v", err, seen)
	}
}

func TestASettingThatWouldBeMissedCannotBeChanged(t *testing.T) {
	registry, err := load(t, "oom-score-adj yes\n")
	if err != nil {
		t.Fatal(err)
	}
	if err := registry.Set(Pair{Name: "oom-score-adj", Value: "yes"}); err != nil {
		t.Errorf("its present value is refused: %v", err)
	}
	if err := registry.Set(Pair{Name: "oom-score-adj", Value: "absolute"}); err == nil {
		t.Error("another value is accepted, and has no effect")
	}
}
