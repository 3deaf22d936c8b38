//go:build cgo

package kv

// #include <stdlib.h>
// #ifdef __GLIBC__
// #include <malloc.h>
// __attribute__((constructor)) static void use_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
// #endif
import "C"

// cacheOffHeap says whether Pebble allocates its blocks where Go's memory limit does not see them.
//
// They come from malloc, on whichever thread reads them. With glibc's arena per thread, each arena
// would in time grow to hold most of the cache. So there is one, set before any thread starts.
const cacheOffHeap = true
