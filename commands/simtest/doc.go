// Package simtest holds seeded random tests of what Cairn promises when things
// happen around its commands.
//
// The simulation runs commands of the five core types, singly and in
// transactions and scripts, among checkpoints, evictions, clock jumps, sweeps,
// restarts, power cuts and I/O errors, and checks Cairn against a model:
//
//   - Every reply is the model's.
//   - After kill -9, nothing that was acknowledged is missing.
//   - After a power cut, the data is the model's at some moment no older than
//     the last sync. No such moment falls inside a transaction or a script.
//   - A command that got a storage error changed nothing. One whose reply could
//     not be read took effect, and its connection is closed.
//
// For a longer run:
//
//	go test ./commands/simtest -seed 1 -runs 1000
//
// A seed fixes the workload. The store's background work keeps its own time, so
// a failure that involves it may need -count to show again.
package simtest
