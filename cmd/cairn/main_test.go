package main

import (
	"os"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// asCairn in the environment makes the test binary act as the cairn command,
// so that tests of real processes run the code under test, -race included.
const asCairn = "CAIRN_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asCairn) != "" {
		main()
	}
	if err := os.Setenv(asCairn, "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// startCairn serves dir from a child process, which the end of the test kills.
func startCairn(t testing.TB, dir string, args ...string) *resptest.Process {
	t.Helper()
	p, err := resptest.Start(os.Args[0], append([]string{"serve", "--dir", dir, "--maxmemory", "64mb"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}
