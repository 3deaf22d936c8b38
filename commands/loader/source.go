package loader

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/cairndb/cairn/compat/aof"
)

const (
	bufferBytes = 1 << 20
	// headBytes is how much of a file's start tells what it is.
	headBytes = 4 << 10
)

// Format is how a source is to be read.
type Format uint8

// The formats.
const (
	Either Format = iota // whichever its content says
	RDB                  // as Redis reads dump.rdb: what has lapsed is dropped, and bytes after the end are ignored
	AOF                  // commands, perhaps after an RDB
)

// Source is the files of one dataset.
type Source struct {
	Name   string
	Format Format
	Size   int64 // of all the files as they are stored, or 0 if unknown

	paths  []string
	stream io.Reader // in place of paths
}

// Stream returns a source that can be read once.
func Stream(name string, in io.Reader, format Format) *Source {
	return &Source{Name: name, Format: format, paths: []string{name}, stream: in}
}

// Repeatable reports whether the source can be loaded again.
func (s *Source) Repeatable() bool { return s.Size > 0 && s.stream == nil }

// ChangedSince reports whether any of the source's files was written after a time.
func (s *Source) ChangedSince(t time.Time) bool {
	return slices.ContainsFunc(s.paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.ModTime().After(t)
	})
}

// Open returns the source at a path: a file, a manifest, or a folder with a manifest.
func Open(path string) (*Source, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		if path, err = manifestIn(path); err != nil {
			return nil, err
		}
		return openManifest(path)
	case !info.Mode().IsRegular(): // A pipe cannot be looked at first.
		return &Source{Name: path, paths: []string{path}}, nil
	}
	source := &Source{Name: path, Size: info.Size(), paths: []string{path}}
	isManifest := false
	err = source.read(path, nil, func(in *bufio.Reader) error {
		head, _ := in.Peek(headBytes) // Loading meets the same error, and can place it.
		isManifest = aof.IsManifest(head)
		return nil
	})
	if isManifest {
		return openManifest(path)
	}
	return source, err
}

func manifestIn(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var manifests, others []string
	for _, entry := range entries {
		switch name := strings.TrimSuffix(entry.Name(), ".gz"); {
		case strings.HasPrefix(name, "temp-"), strings.HasPrefix(name, "."):
		case strings.HasSuffix(name, aof.ManifestSuffix):
			manifests = append(manifests, filepath.Join(dir, entry.Name()))
		case name == "appendonlydir" || slices.Contains([]string{".rdb", ".aof"}, filepath.Ext(name)):
			others = append(others, filepath.Join(dir, entry.Name()))
		}
	}
	switch {
	case len(manifests) == 1:
		return manifests[0], nil
	case len(manifests) > 1:
		return "", fmt.Errorf("%s holds several manifests, so name one of %q", dir, manifests)
	case len(others) > 0:
		return "", fmt.Errorf("%s is a folder with no AOF manifest; name what to load in it, such as one of %q", dir, others)
	}
	return "", fmt.Errorf("%s is a folder with no AOF manifest", dir)
}

func openManifest(path string) (*Source, error) {
	source := &Source{Name: path, Format: AOF}
	var names []string
	err := source.read(path, nil, func(in *bufio.Reader) (err error) {
		names, err = aof.ReadManifest(in)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		part, info, err := statPlainOrGzipped(filepath.Join(filepath.Dir(path), name))
		if err != nil {
			return nil, fmt.Errorf("%s lists a file that cannot be read: %w", path, err)
		}
		source.paths, source.Size = append(source.paths, part), source.Size+info.Size()
	}
	return source, nil
}

// statPlainOrGzipped also finds a file under the name that the gzip program gives it.
func statPlainOrGzipped(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if info, err := os.Stat(path + ".gz"); err == nil {
			return path + ".gz", info, nil
		}
	}
	return path, info, err
}

// read hands use one of the source's files, unzipped, and names the file in any error.
// If watch is set, it is told of the bytes read as they are stored, and may stop the reading.
func (s *Source) read(path string, watch func(n int) error, use func(in *bufio.Reader) error) error {
	stored := s.stream
	if stored == nil {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		stored = file
	}
	if watch != nil {
		stored = watchedReader{stored, watch}
	}
	in := bufio.NewReaderSize(&stickyReader{in: stored}, bufferBytes)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		path += " (unzipped)"
		in = bufio.NewReaderSize(&stickyReader{in: &gzipReader{in: in}}, bufferBytes)
	}
	if err := use(in); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

type watchedReader struct {
	in    io.Reader
	watch func(n int) error
}

func (r watchedReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	if stop := r.watch(n); stop != nil {
		return 0, stop
	}
	// To the readers above, a cut is the end of their own input and not that of a framing below it.
	if err == io.ErrUnexpectedEOF {
		err = errors.New("the connection ended early")
	}
	return n, err
}

// stickyReader repeats its first error, which a look ahead would otherwise use up.
type stickyReader struct {
	in  io.Reader
	err error
}

func (r *stickyReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.in.Read(p)
	}
	return n, r.err
}

// gzipReader unzips. A cut in the archive is damage, and must not pass for a command that a crash cut off.
type gzipReader struct {
	in       io.Reader
	unzipped *gzip.Reader
}

func (r *gzipReader) Read(p []byte) (n int, err error) {
	if r.unzipped == nil {
		r.unzipped, err = gzip.NewReader(r.in)
	}
	if err == nil {
		n, err = r.unzipped.Read(p)
	}
	if err == io.ErrUnexpectedEOF {
		err = errors.New("the gzip archive is cut off")
	}
	return n, err
}

// errUnknownFormat says what a file is, if that is easy to tell.
func errUnknownFormat(head []byte) error {
	const tarMagicOffset = 257
	for _, kind := range []struct {
		offset      int
		magic, name string
	}{
		{0, "PK\x03\x04", "zip"}, {0, "\x28\xb5\x2f\xfd", "zstd"}, {0, "BZh", "bzip2"}, {0, "\xfd7zXZ", "xz"},
		{0, "\x04\x22\x4d\x18", "lz4"}, {0, "\x1f\x8b", "second gzip"}, {tarMagicOffset, "ustar", "tar"},
	} {
		if len(head) > kind.offset && bytes.HasPrefix(head[kind.offset:], []byte(kind.magic)) {
			return fmt.Errorf("offset 0: this is a %s archive, which must be unpacked first", kind.name)
		}
	}
	switch {
	case len(head) == 0:
		return errors.New("offset 0: the file is empty")
	case aof.IsManifest(head):
		return errors.New("offset 0: this is a manifest, which must be named by its path so that its files can be found")
	}
	return fmt.Errorf("offset 0: this is neither an RDB nor an AOF: it starts with %.16q", head)
}
