package commands

import (
	"os"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/settings"
)

func readNames(t *testing.T, lines string) error {
	t.Helper()
	registry, err := settings.Source{Args: []string{"-"}, Stdin: strings.NewReader(lines)}.Load()
	if err != nil {
		t.Fatal(err)
	}
	_, err = ReadNames(registry.Values())
	return err
}

func TestBadRenames(t *testing.T) {
	err := readNames(t, "rename-command FLUSHAL secret\nrename-command get secret\nrename-command set SECRET\nrename-command get x\nrename-command secret get\nrename-command del")
	const want = `standard input:1: "rename-command": there is no such command, or an earlier line has renamed it
standard input:3: "rename-command": another command has the new name already
standard input:4: "rename-command": there is no such command, or an earlier line has renamed it
standard input:6: "rename-command": takes a command and its new name, or "" for none`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v", err)
	}
}

func TestEveryCommandOfRedisCanBeRenamed(t *testing.T) {
	list, err := os.ReadFile(redisCommandsFile)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		if name := strings.TrimSpace(line); name != "" && !strings.ContainsAny(name, "|# ") {
			if err := readNames(t, "rename-command "+name+` ""`); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
