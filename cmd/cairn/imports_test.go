package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers are the top-level folders. Each may import only itself and those after it.
var layers = []string{"cmd", "tools", "commands", "expire", "kv", "codec", "compat"}

func layerOf(file string) int {
	top, _, _ := strings.Cut(file, "/")
	return slices.Index(layers, top)
}

func TestImportsPointDown(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		case layerOf(name) < 0:
			t.Errorf("%s is outside the folders %v", name, layers)
		}
		if strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			checkImport(t, name, strings.Trim(spec.Path.Value, `"`))
			checked++
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func checkImport(t *testing.T, file, imported string) {
	t.Helper()
	if own, ok := strings.CutPrefix(imported, "github.com/cairndb/cairn/"); ok && layerOf(own) < layerOf(file) {
		t.Errorf("%s imports %s, which is above it", file, own)
	}
	// A package of test helpers may use Pebble's file systems, to inject faults.
	helper := strings.HasSuffix(path.Dir(file), "test") && strings.Contains(imported, "/vfs")
	if strings.HasPrefix(imported, "github.com/cockroachdb/pebble") && !strings.HasPrefix(file, "kv/") && !helper {
		t.Errorf("%s imports %s, but only kv may use Pebble", file, imported)
	}
}
