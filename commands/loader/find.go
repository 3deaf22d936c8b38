package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/aof"
)

// ErrAmbiguous is from Find.
var ErrAmbiguous = errors.New("appendonly is not set to say which of them Redis would load")

// Find returns the dataset that Redis has left in a folder, or nil if there is none.
// Of an AOF and an RDB it takes the one that Redis would load with these settings.
func Find(dir string, conf *settings.Values) (*Source, error) {
	rdbPath, aofPath, aofDir := filepath.Join(dir, conf.RDBName), filepath.Join(dir, conf.AOFName), filepath.Join(dir, conf.AOFDir)
	manifestPath := filepath.Join(aofDir, conf.AOFName+aof.ManifestSuffix)
	hasRDB, hasSingle, hasManifest := exists(rdbPath), exists(aofPath), exists(manifestPath)
	// Parts without their manifest are an AOF too, though one that cannot be loaded.
	entries, _ := os.ReadDir(aofDir)
	hasParts := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return strings.Contains(entry.Name(), ".base.") || strings.Contains(entry.Name(), ".incr.")
	})
	if hasManifest || !hasSingle {
		aofPath = aofDir
	}
	switch hasAOF := hasSingle || hasManifest || hasParts; {
	case hasRDB && hasAOF && !conf.Given("appendonly"):
		return nil, fmt.Errorf("both %s and %s are there, and %w", rdbPath, aofPath, ErrAmbiguous)
	case hasRDB && (!hasAOF || !conf.AppendOnly):
		return openAs(rdbPath, RDB)
	case hasManifest:
		return openManifest(manifestPath)
	case hasSingle:
		return openAs(aofPath, AOF)
	case hasParts:
		return nil, fmt.Errorf("%s has the parts of an AOF but no %s; appendfilename must be what it was for Redis", aofDir, filepath.Base(manifestPath))
	}
	return nil, nil
}

// exists counts a file that cannot be looked at, so that loading it reports why.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func openAs(path string, format Format) (*Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return &Source{Name: path, Format: format, Size: info.Size(), paths: []string{path}}, nil
}
