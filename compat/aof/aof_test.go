package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func encode(lines ...string) string {
	var out strings.Builder
	w := NewWriter(&out)
	for _, line := range lines {
		w.Words(strings.Fields(line)...).End()
	}
	_ = w.Flush()
	return out.String()
}

func play(dir string, in io.Reader, pieceBytes int) (commands []string, cut *Cut, err error) {
	p := Player{TempDir: dir, pieceBytes: pieceBytes, Run: func(args [][]byte, _ int64) error {
		commands = append(commands, string(bytes.Join(args, []byte(" "))))
		return nil
	}}
	cut, err = p.Play(bufio.NewReader(in), 0)
	return commands, cut, err
}

func TestEveryCutKeepsWhatIsWhole(t *testing.T) {
	long := "XADD s 1-1 f " + strings.Repeat("v", 100)
	units := [][]string{{"SET a 1"}, {"MULTI", "INCR a", long, "INCR b", "exec"}, {long}, {"MULTI", "DEL a", "EXEC"}}
	var file string
	for _, unit := range units {
		file += encode(unit...)
	}
	dir := t.TempDir()
	for _, pieceBytes := range []int{40, 0} {
		for size := range len(file) + 1 {
			var want []string
			var wantCut *Cut
			whole := 0
			for _, unit := range units {
				if whole+len(encode(unit...)) > size {
					if size > whole {
						wantCut = &Cut{int64(whole), int64(size - whole), len(unit) > 1 && size-whole >= len(encode("MULTI"))}
					}
					break
				}
				if whole += len(encode(unit...)); len(unit) > 1 {
					unit = unit[1 : len(unit)-1]
				}
				want = append(want, unit...)
			}
			got, cut, err := play(dir, strings.NewReader(file[:size]), pieceBytes)
			if err != nil || !slices.Equal(got, want) || !reflect.DeepEqual(cut, wantCut) {
				t.Fatalf("at %d: got %q, %v, %v; want %q, %v", size, got, cut, err, want, wantCut)
			}
		}
	}
}

func TestLongCommandsAreSplit(t *testing.T) {
	a, b := strings.Repeat("a", 40), strings.Repeat("b", 30)
	for command, want := range map[string][]string{
		"SET k " + a + b:                    {"SET k " + a, "APPEND k " + b},
		"set k " + a + b + " PXAT 5":        {"set k " + a + " PXAT 5", "APPEND k " + b},
		"APPEND k " + a + a:                 {"APPEND k " + a, "APPEND k " + a},
		"SET k " + a + b + " NX":            nil,
		"RPUSH k " + a + " " + b + " c":     {"RPUSH k " + a, "RPUSH k " + b, "RPUSH k c"},
		"HSET k f " + a + " g 2":            {"HSET k f " + a, "HSET k g 2"},
		"HSET k f " + a + " g":              nil,
		"ZADD k 1 " + a + " 2 b":            {"ZADD k 1 " + a, "ZADD k 2 b"},
		"ZADD k XX CH 1 " + a + " 2 " + b:   nil,
		"LINSERT k BEFORE " + a + " " + "b": nil,
	} {
		if want == nil {
			want = []string{command}
		}
		if got, cut, err := play(t.TempDir(), strings.NewReader("#TS:1\r\n"+encode(command)), 40); !slices.Equal(got, want) || cut != nil || err != nil {
			t.Errorf("%s: got %q, %v, %v", command, got, cut, err)
		}
	}
}

func TestDamageIsPlaced(t *testing.T) {
	for tail, want := range map[string]string{
		"\x00\x00\x00":          "offset 14: found zero bytes",
		"hello":                 `offset 14: found "hello" where '*' should be`,
		"*0\r\n":                "offset 14: the length",
		"*1\r\n$-1\r\n":         "offset 18: the length",
		"*1\r\n$1\x00\x00":      "offset 18: the length",
		"*1\r\n+OK\r\n":         `offset 18: found "+OK\r\n" where '$' should be`,
		"*1\r\n$1\r\nabc\r\n":   `offset 23: found "bc" where an argument should end`,
		"*1\n$4\nPING\n":        "without a carriage return",
		"*99999999999999\r\n$1": "offset 14: the length",
	} {
		if _, _, err := play(t.TempDir(), strings.NewReader(encode("PING")+tail), 0); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", tail, err, want)
		}
	}
	failure := errors.New("bad disk")
	if _, _, err := play(t.TempDir(), io.MultiReader(strings.NewReader("*1\r\n$4\r\nPI"), iotest.ErrReader(failure)), 0); !errors.Is(err, failure) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestManifest(t *testing.T) {
	const good = "\uFEFF# made by hand\r\nfile i2 seq 2 type i startoffset 4\r\nfile old seq 1 type h\n\nseq 1 type b file \"a b\"\nfile i3 seq 3 type i"
	if names, err := ReadManifest(strings.NewReader(good)); err != nil || !slices.Equal(names, []string{"a b", "i2", "i3"}) || !IsManifest([]byte(good)) {
		t.Errorf("got %q, %v", names, err)
	}
	if IsManifest([]byte("#TS:1\r\n" + encode("PING"))) {
		t.Error("commands passed for a manifest")
	}
	for text, want := range map[string]string{
		"":                       "lists no file",
		"file a seq 1\n":         "line 1 of the manifest is not of the form",
		"file ../a seq 1 type b": "names the path",
		"file a seq 1 type x":    "unknown type",
		"file a seq 1 type b\nfile b seq 2 type b": "offset 20: line 2 of the manifest names a second base",
		"file a seq 2 type i\nfile b seq 2 type i": "out of sequence",
	} {
		if _, err := ReadManifest(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

// FuzzPlay checks that holding commands in a file changes neither the verdict nor the cut.
func FuzzPlay(f *testing.F) {
	f.Add("#TS:1\r\n" + encode("SELECT 0", "MULTI", "RPUSH list aaaaaaaaaa bbbbbbbbbb c", "SET k aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa PXAT 1", "EXEC", "MULTI"))
	f.Add("*2\r\n$9223372036854775807\r\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, file string) {
		whole, cut, err := play(dir, strings.NewReader(file), 0)
		pieces, piecesCut, piecesErr := play(dir, strings.NewReader(file), 32)
		if len(pieces) < len(whole) || !reflect.DeepEqual(cut, piecesCut) || fmt.Sprint(err) != fmt.Sprint(piecesErr) {
			t.Fatalf("whole: %q, %v, %v\nin pieces: %q, %v, %v", whole, cut, err, pieces, piecesCut, piecesErr)
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add("file \"a\\x41\" seq 1 type b\nfile b seq 1 type i\n")
	f.Fuzz(func(t *testing.T, text string) {
		IsManifest([]byte(text))
		names, err := ReadManifest(strings.NewReader(text))
		if (err == nil) == (len(names) == 0) || strings.Contains(strings.Join(names, ""), "/") {
			t.Fatalf("got %q, %v", names, err)
		}
	})
}
