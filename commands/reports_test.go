package commands_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

// fieldReport is a sequence of commands that another disk-backed server got
// wrong. Its strings are Latin-1.
type fieldReport struct {
	Name  string
	Steps []struct {
		Send      []string
		Expect    json.RawMessage
		Unordered bool
		SleepMs   int64 `json:"sleep_ms"`
	}
}

// TestFieldReports plays the reports in the file that CAIRN_FIELD_REPORTS names,
// or in a folder beside the repository. testdata/faults covers the same kinds
// of fault without that file.
func TestFieldReports(t *testing.T) {
	named := os.Getenv("CAIRN_FIELD_REPORTS")
	text, err := os.ReadFile(cmp.Or(named, "../../shared/cases/field-reports.json"))
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	}
	var reports []fieldReport
	if err := cmp.Or(err, json.Unmarshal(text, &reports)); err != nil {
		t.Fatal(err)
	}
	for _, report := range reports {
		t.Run(report.Name, func(t *testing.T) {
			report.skipIfUnsupported(t)
			for _, state := range states {
				t.Run(state.name, func(t *testing.T) {
					report.play(t, &disturbed{Server: cairntest.New(t, cairntest.Options{}), disturb: state.disturb, costly: state.costly})
				})
			}
		})
	}
}

func (r fieldReport) skipIfUnsupported(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	for _, step := range r.Steps {
		if step.Send == nil {
			continue
		}
		info, err := server.Do("COMMAND", "INFO", step.Send[0])
		if err != nil || len(info.Items) != 1 {
			t.Fatalf("COMMAND INFO: %s, %v", info, err)
		}
		if info.Items[0].IsNull() {
			t.Skipf("Cairn has no %s", step.Send[0])
		}
	}
}

func (r fieldReport) play(t *testing.T, server *disturbed) {
	for _, step := range r.Steps {
		if step.Send == nil {
			server.Advance(time.Duration(step.SleepMs) * time.Millisecond)
			continue
		}
		var args []string
		for _, arg := range step.Send {
			args = append(args, latin1(arg))
		}
		if err := server.Prepare(); err != nil {
			t.Fatal(err)
		}
		reply, err := server.Do(args...)
		if err != nil {
			t.Fatal(err)
		}
		got, want := loosen(reply), expected(t, step.Expect)
		if step.Unordered {
			got, want = got.Sorted(1), want.Sorted(1)
		}
		if !got.Equal(want) {
			t.Fatalf("%s\ngot:\n%s\nwant:\n%s", resptest.Join(args), got, want)
		}
	}
}

func latin1(s string) string {
	var raw []byte
	for _, r := range s {
		raw = append(raw, byte(r))
	}
	return string(raw)
}

// loosen drops from a reply what the reports do not record.
func loosen(v resptest.Value) resptest.Value {
	switch {
	case v.IsNull():
		v.Kind = resptest.Null
	case v.Kind == resptest.Status:
		v.Kind = resptest.Bulk
	case v.Kind == resptest.Error:
		v.Text, _, _ = strings.Cut(v.Text, " ")
	}
	v.Items = slices.Clone(v.Items)
	for i, item := range v.Items {
		v.Items[i] = loosen(item)
	}
	return v
}

func expected(t *testing.T, raw json.RawMessage) resptest.Value {
	var (
		number  int64
		text    string
		failure struct{ Error string }
		items   []json.RawMessage
	)
	switch {
	case string(raw) == "null":
		return resptest.Value{Kind: resptest.Null}
	case json.Unmarshal(raw, &number) == nil:
		return resptest.Value{Kind: resptest.Int, Text: strconv.FormatInt(number, 10)}
	case json.Unmarshal(raw, &text) == nil:
		return resptest.Value{Kind: resptest.Bulk, Text: latin1(text)}
	case json.Unmarshal(raw, &failure) == nil:
		return resptest.Value{Kind: resptest.Error, Text: failure.Error}
	case json.Unmarshal(raw, &items) != nil:
		t.Fatalf("cannot read the expected reply %s", raw)
	}
	array := resptest.Value{Kind: resptest.Array}
	for _, item := range items {
		array.Items = append(array.Items, expected(t, item))
	}
	return array
}
