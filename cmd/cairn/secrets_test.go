package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestHideSecrets(t *testing.T) {
	for given, want := range map[string]string{
		"serve,--requirepass,--abc,--port,1":           "serve,--requirepass,*****,--port,1",
		"--REQUIREPASS=abc,--masterauth a b,--dir,abc": "--REQUIREPASS=***,--masterauth ***,--dir,abc",
		"--user,app,on,>abc,-get,--port,1":             "--user,***,**,****,****,--port,1",
		"backup,-a,abc,folder,--password=abc,pass,a,":  "backup,-a,***,folder,--password=***,pass,a,",
	} {
		args := strings.Split(strings.Clone(given), ",")
		if kept, shown := strings.Join(hideSecrets(args), ","), strings.Join(args, ","); kept != given || shown != want {
			t.Errorf("%q became %q, and shows as %q", given, kept, shown)
		}
	}
}

func TestProcessListShowsNoPassword(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	server := startCairn(t, t.TempDir(), "--requirepass", "hunter2")
	do(t, server.Connect(t), "AUTH", "hunter2")
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", server.Pid()))
	if err != nil || !strings.Contains(string(line), "--requirepass\x00*******\x00") {
		t.Errorf("ps shows %q, error %v", line, err)
	}
}
