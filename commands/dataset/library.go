package dataset

import (
	"fmt"

	"github.com/cairndb/cairn/codec"
)

// Library is a library of functions.
type Library struct {
	Name   string
	Source []byte
}

// Libraries decodes the functions of a store or snapshot. The sources are slices of stored.
func Libraries(stored []byte) ([]Library, error) {
	if _, err := codec.CountRecords(stored); err != nil {
		return nil, fmt.Errorf("reading the function libraries: %w", err)
	}
	var libraries []Library
	for at := 0; at < len(stored); {
		var name, source []byte
		name, source, at = codec.Record(stored, at)
		libraries = append(libraries, Library{string(name), source})
	}
	return libraries, nil
}
