//go:build compat

package settings

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestEverySettingOfRedisIsTaken(t *testing.T) {
	reply, err := resptest.StartRedis(t).Connect(t).Do("CONFIG", "GET", "*")
	check(t, err)
	var args []string
	for pair := range slices.Chunk(reply.Items, 2) {
		args = append(args, "--"+pair[0].Text, pair[1].Text)
	}
	if _, err := Load(args...); err != nil || len(args) < 400 {
		t.Errorf("of %d settings: %v", len(args)/2, err)
	}
}

func TestStockFileIsTaken(t *testing.T) {
	program, err := exec.LookPath("redis-server")
	check(t, err)
	program, err = filepath.EvalSymlinks(program)
	check(t, err)
	r, err := Load(filepath.Join(program, "../../etc/redis.conf"))
	if check(t, err); !slices.Contains(r.Values().Ignored, "hz") {
		t.Errorf("ignored are %v", r.Values().Ignored)
	}
}
