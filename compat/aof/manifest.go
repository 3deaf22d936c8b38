package aof

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/words"
)

// ManifestSuffix ends the name of a manifest, after Redis's appendfilename.
const ManifestSuffix = ".manifest"

const maxManifestBytes = 16 << 20

var byteOrderMark = []byte("\uFEFF")

// IsManifest reports whether a file that starts with head looks like a manifest.
func IsManifest(head []byte) bool {
	for line := range bytes.Lines(bytes.TrimPrefix(head, byteOrderMark)) {
		if fields := bytes.Fields(line); len(fields) > 0 && fields[0][0] != '#' {
			return len(fields) > 1 && slices.Contains([]string{"file", "seq", "type"}, strings.ToLower(string(fields[0])))
		}
	}
	return false
}

// ReadManifest returns the names of the files to load, in order: the base, then
// the incremental files. They are in the manifest's own folder.
func ReadManifest(r io.Reader) ([]string, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxManifestBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxManifestBytes {
		return nil, &Error{maxManifestBytes, errors.New("this is too long to be a manifest")}
	}
	var m manifest
	offset := len(text) - len(bytes.TrimPrefix(text, byteOrderMark))
	number := 0
	for line := range bytes.Lines(text[offset:]) {
		number++
		if err := m.add(bytes.TrimSpace(line)); err != nil {
			return nil, &Error{int64(offset), fmt.Errorf("line %d of the manifest %w", number, err)}
		}
		offset += len(line)
	}
	if len(m.names) == 0 {
		return nil, &Error{0, errors.New("the manifest lists no file to load")}
	}
	return m.names, nil
}

type manifest struct {
	names    []string
	hasBase  bool
	sequence int64 // of the last incremental file
}

func (m *manifest) add(line []byte) error {
	if len(line) == 0 || line[0] == '#' {
		return nil
	}
	fields, err := words.Split(nil, line)
	if err != nil {
		return fmt.Errorf("has %w", err)
	}
	// Newer servers add pairs of their own.
	pairs := map[string]string{}
	for i := 0; i+1 < len(fields); i += 2 {
		pairs[strings.ToLower(string(fields[i]))] = string(fields[i+1])
	}
	name, kind := pairs["file"], pairs["type"]
	sequence, err := strconv.ParseInt(pairs["seq"], 10, 64)
	switch {
	case len(fields)%2 != 0 || name == "" || kind == "" || err != nil || sequence == 0:
		return errors.New(`is not of the form "file NAME seq NUMBER type b|i|h"`)
	case strings.ContainsAny(name, `/\`) || name == "." || name == "..":
		return fmt.Errorf("names the path %q, and not a file beside it", name)
	case kind == "h": // Left over from a rewrite.
	case kind == "b" && m.hasBase:
		return errors.New("names a second base file")
	case kind == "b":
		m.names, m.hasBase = slices.Insert(m.names, 0, name), true
	case kind != "i":
		return fmt.Errorf("has the unknown type %q", kind)
	case sequence <= m.sequence:
		return errors.New("is out of sequence")
	default:
		m.names, m.sequence = append(m.names, name), sequence
	}
	return nil
}
