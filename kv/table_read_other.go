//go:build !linux

package kv

import "github.com/cockroachdb/pebble/v2/vfs"

// readCached needs a read that never waits, which only Linux has.
func readCached(vfs.File, []byte, int64) verdict { return rowUnknown }
