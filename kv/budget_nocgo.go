//go:build !cgo

package kv

// cacheOffHeap says whether Pebble allocates its blocks where Go's memory limit does not see them.
const cacheOffHeap = false
