// Package casefile reads and plays the text files of commands and replies in
// commands/testdata, whose README describes them. It knows nothing of Cairn,
// so the same code plays a file against real Redis.
package casefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

const separator = "----"

// File is a parsed test file.
type File struct {
	Path    string
	blocks  []*block
	trailer []string // comments after the last block
}

// block is one "run": commands on one connection.
type block struct {
	source []string // its lines up to the separator, and the comments before it
	resp3  bool
	after  time.Duration
	steps  []*step
	extra  int // replies beyond the last command's
}

// step is one command and the reply that it should get.
type step struct {
	line int
	text string
	args []string
	want string

	times     int     // how often to send it
	unordered int     // lines per element, if their order is open
	approx    float64 // how far each number may be off
	random    bool    // only the reply's shape counts
	walk      bool    // follow the cursor to its end
	packed    bool    // holds only in the default layout
	cairn     bool    // Cairn differs from Redis here on purpose
}

// List returns the paths of the test files in dir: the files with no extension.
func List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && filepath.Ext(entry.Name()) == "" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// Load reads and parses a test file.
func Load(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, string(text))
}

func parse(path, text string) (*File, error) {
	f := &File{Path: path}
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i := 0; i < len(lines); {
		if lines[i] == "" || lines[i][0] == '#' {
			f.trailer = append(f.trailer, lines[i])
			i++
			continue
		}
		n := slices.Index(lines[i:], "")
		if n < 0 {
			n = len(lines) - i
		}
		b, err := parseBlock(lines[i:i+n], i+1)
		if err != nil {
			return nil, fmt.Errorf("%s:%w", path, err)
		}
		b.source, f.trailer = append(f.trailer, b.source...), nil
		f.blocks = append(f.blocks, b)
		i += n
	}
	return f, nil
}

// laterLine matches a line of a printed reply, and firstItem those among them
// that open an aggregate, whose index is padded to the width of its last.
var (
	laterLine = regexp.MustCompile(`^( |\d+[)#~] )`)
	firstItem = regexp.MustCompile(`^ {0,2}1[)#~] `)
)

func parseBlock(lines []string, firstLine int) (*block, error) {
	b := &block{source: lines}
	var replies []string
	if at := slices.Index(lines, separator); at > 0 {
		b.source, replies = lines[:at], lines[at+1:]
	}
	if err := b.parseHeader(lines[0]); err != nil {
		return nil, fmt.Errorf("%d: %w", firstLine, err)
	}
	for i, line := range b.source {
		if i == 0 || line[0] == '#' {
			continue
		}
		s := &step{line: firstLine + i, text: line, times: 1}
		if err := s.parse(line); err != nil {
			return nil, fmt.Errorf("%d: %w", s.line, err)
		}
		b.steps = append(b.steps, s)
	}
	var wants []string
	for _, line := range replies {
		if len(wants) > 0 && laterLine.MatchString(line) && !firstItem.MatchString(line) {
			wants[len(wants)-1] += "\n" + line
		} else {
			wants = append(wants, line)
		}
	}
	for i := range min(len(wants), len(b.steps)) {
		b.steps[i].want = wants[i]
	}
	b.extra = max(0, len(wants)-len(b.steps))
	return b, nil
}

func (b *block) parseHeader(line string) (err error) {
	words := strings.Split(line, " ")
	if words[0] != "run" {
		return fmt.Errorf(`expected "run", found %q`, line)
	}
	for _, word := range words[1:] {
		if word == "resp=2" || word == "resp=3" {
			b.resp3 = word == "resp=3"
		} else if pause, ok := strings.CutPrefix(word, "after="); !ok {
			return fmt.Errorf("unknown option %q: run takes resp=3 and after=DURATION", word)
		} else if b.after, err = time.ParseDuration(pause); err != nil {
			return err
		}
	}
	return nil
}

var markPattern = regexp.MustCompile(`^\[([a-z]+)(?:=([0-9.e-]+))?\] *`)

func (s *step) parse(line string) (err error) {
	for m := markPattern.FindStringSubmatch(line); m != nil; m = markPattern.FindStringSubmatch(line) {
		if err := s.mark(m[1], m[2]); err != nil {
			return fmt.Errorf("[%s]: %w", m[1], err)
		}
		line = line[len(m[0]):]
	}
	if s.args, err = resptest.Split(line); err == nil && len(s.args) == 0 {
		return errors.New("the line has no command")
	}
	return err
}

func (s *step) mark(name, value string) (err error) {
	switch name {
	case "times":
		s.times, err = positive(value)
	case "unordered":
		if s.unordered = 1; value != "" {
			s.unordered, err = positive(value)
		}
	case "approx":
		s.approx, err = strconv.ParseFloat(value, 64)
	case "random":
		s.random = true
	case "walk":
		s.walk = true
	case "packed":
		s.packed = true
	case "cairn":
		s.cairn = true
	default:
		err = errors.New("unknown mark")
	}
	return err
}

func positive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a positive number", text)
	}
	return n, nil
}

var repeatPattern = regexp.MustCompile(`\{([^{}*]+)\*(\d{1,7})\}`)

// command returns the arguments for the given turn, with {i} and {text*N} filled in.
func (s *step) command(turn int) []string {
	args := slices.Clone(s.args)
	for i, arg := range args {
		if s.times > 1 {
			arg = strings.ReplaceAll(arg, "{i}", strconv.Itoa(turn))
		}
		args[i] = repeatPattern.ReplaceAllStringFunc(arg, func(match string) string {
			m := repeatPattern.FindStringSubmatch(match)
			n, _ := strconv.Atoi(m[2]) // The pattern admits only small numbers.
			return strings.Repeat(m[1], n)
		})
	}
	return args
}

// String returns the file's text.
func (f *File) String() string {
	var lines []string
	for _, b := range f.blocks {
		lines = append(append(lines, b.source...), separator)
		for _, s := range b.steps {
			if s.want != "" {
				lines = append(lines, s.want)
			}
		}
	}
	return strings.Join(append(lines, f.trailer...), "\n") + "\n"
}
