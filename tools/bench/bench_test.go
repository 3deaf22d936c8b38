//go:build linux

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/cairndb/cairn/commands" // So that a change to the server voids go test's cached result.
)

// generated is the suites that need no other client than the generator.
var generated = names{"hot", "big", "memory", "scale"}

// runTiny runs every workload of some suites at its smallest size. The generator
// checks each reply, so this tests the server as well.
func runTiny(t *testing.T, chosen names, args ...string) {
	t.Helper()
	dir := t.TempDir()
	args = append(args, "--dir", dir, "--suites", chosen.String())
	args = append(args, strings.Fields("--rounds 1 --duration 20ms --connections 4 --elements 1000 --churn 1000 --maxmemory 64mb")...)
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, s := range suites {
		for _, name := range s.workloads {
			if slices.Contains(chosen, s.name) && !strings.Contains(out.String(), "\n| "+name+" | ") {
				t.Errorf("no row for %s in:\n%s", name, &out)
			}
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func buildCairn(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the server")
	}
	program := filepath.Join(t.TempDir(), "cairn")
	if out, err := exec.Command("go", "build", "-o", program, "../../cmd/cairn").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func TestEveryWorkloadOnCairn(t *testing.T) {
	program := buildCairn(t)
	runTiny(t, append(names{"soak"}, generated...), "--servers", cairn, "--cairn", program)

	var out strings.Builder
	args := strings.Fields("--suites cold --servers cairn --duration 20ms --connections 4 --elements 1000 --maxmemory 64mb --cairn")
	if err := run(t.Context(), append(args, program), &out, io.Discard); err != nil || strings.Count(out.String(), ": Zipfian 50/50 | ") != len(coldDatasets) {
		t.Errorf("error %v, and the report:\n%s", err, &out)
	}
}

// runTinyWidth runs every case under some conditions, and the restart and the expiry.
func runTinyWidth(t *testing.T, steps string, args ...string) {
	t.Helper()
	var out strings.Builder
	args = append(args, strings.Fields("--suites width --duration 1ms --connections 2 --elements 1000 --data 1mb --keys 1000 --verbose --steps "+steps)...)
	if err := run(t.Context(), append(args, "--dir", t.TempDir()), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(caseNames(), strings.Split(steps, ","), names{"restart", "expiry"}) {
		if !strings.Contains(out.String(), " "+name+" | ") {
			t.Errorf("no row for %s in:\n%s", name, &out)
		}
	}
}

func TestWidthOnCairn(t *testing.T) {
	runTinyWidth(t, "large,cold,resp3,multi,lua,tls", "--servers", cairn, "--cairn", buildCairn(t))
}

func TestCasesAreWellFormed(t *testing.T) {
	for _, f := range families {
		seen := map[string]bool{}
		for _, w := range parseCases(f.cases + f.wearing) {
			if seen[w.name] || len(w.commands) == 0 {
				t.Errorf("%s: %q is repeated or empty", f.name, w.name)
			}
			seen[w.name] = true
		}
	}
	if err := leftOutOfMixes.within("case", caseNames()); err != nil {
		t.Error(err)
	}
}

func TestBadFlagsNameTheirCause(t *testing.T) {
	for args, cause := range map[string]string{
		"--suites warm":                    `unknown suite "warm"`,
		"--suites hot --workloads sunion":  `unknown workload "sunion"`,
		"--cases zounds":                   `unknown case "zounds"`,
		"--servers cairn,":                 `unknown server ""`,
		"--maxmemory lots":                 "such as 64mb",
		"--value-bytes 3":                  "--value-bytes is 3",
		"--pipeline 0":                     "above zero",
		"hot":                              `unexpected argument "hot"`,
		"--servers cairn --cairn /nowhere": "/nowhere",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error with %q", args, err, cause)
		}
	}
}

func TestWorkloadsPickTheirSuites(t *testing.T) {
	for args, want := range map[string]string{"": "hot,bullmq,cold", "--workloads lrem,zrank": "big,scale", "--suites memory": "memory"} {
		if o, err := parseOptions(strings.Fields(args), io.Discard); err != nil || o.suites.String() != want {
			t.Errorf("%q: got suites %v and error %v, want %s", args, o.suites, err, want)
		}
	}
}

func TestSummaries(t *testing.T) {
	// The ratio of the medians would be 1.
	ours := []hotSample{{perSecond: 2}, {perSecond: 4}, {perSecond: 8}}
	theirs := []hotSample{{perSecond: 1}, {perSecond: 16}, {perSecond: 4}}
	for want, got := range map[string]string{
		"2.00x": times(medianRatio(ours, theirs)),
		"2.50":  figure(median([]float64{9, 1, 2, 3})),
		"40.0":  figure(geometricMean([]float64{2, 800})),
		"1234":  figure(1234.4),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTransfersOnCairn(t *testing.T) {
	program := buildCairn(t)
	runTiny(t, names{"transfer"}, "--servers", cairn, "--cairn", program, "--steps", "export")
	err := run(t.Context(), []string{"--workloads", "mixed", "--data", "1mb", "--servers", cairn, "--cairn", program, "--dir", t.TempDir()}, io.Discard, io.Discard)
	if err != nil {
		t.Error(err)
	}
}
