//go:build compat

package casefile

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var rewrite = flag.Bool("rewrite", false, "write real Redis's replies into the test files")

// TestRedis proves that the test files expect what real Redis answers.
func TestRedis(t *testing.T) {
	paths, err := List(filepath.Join("..", "testdata"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			file, err := Load(path)
			if err != nil {
				t.Fatal(err)
			}
			mode := Redis
			if *rewrite {
				mode = Rewrite
			}
			if err := file.Play(&redis{t: t, process: resptest.StartRedis(t)}, mode); err != nil {
				t.Fatal(err)
			}
			if *rewrite {
				if err := os.WriteFile(path, []byte(file.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

type redis struct {
	*resptest.Client
	t       *testing.T
	process *resptest.Process
}

func (r *redis) Reconnect(pause time.Duration) (err error) {
	if r.Client != nil {
		err = r.Close()
	}
	time.Sleep(pause)
	r.Client = r.process.Connect(r.t)
	return err
}

func (r *redis) Prepare() error { return nil }
