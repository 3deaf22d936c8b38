package exporter

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/cairndb/cairn/kv"
)

// output is where an export goes. A file takes its name only once it is complete.
type output struct {
	io.Writer
	bytes   int64
	dir     string // of the file, or empty
	commit  func() error
	cleanUp func() error
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	o.bytes += int64(n)
	return n, err
}

func createOutput(path string, stdout io.Writer) (*output, error) {
	nothing := func() error { return nil }
	if path == "-" {
		return &output{Writer: stdout, commit: nothing, cleanUp: nothing}, nil
	}
	switch info, err := os.Stat(path); {
	case err != nil:
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name a file in it", path)
	case !info.Mode().IsRegular(): // A pipe or a device is written to, and not replaced.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &output{Writer: file, commit: file.Close, cleanUp: file.Close}, err
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	if kv.IsStoreFile(path) {
		return nil, fmt.Errorf("%s is among a Cairn store's own files; name another file", path)
	}
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if cause, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("%w %s: %w", ErrOutput, path, cause.Err)
	} else if err != nil {
		return nil, err
	}
	return &output{Writer: file, dir: dir, commit: file.CloseAtomicallyReplace, cleanUp: file.Cleanup}, nil
}
