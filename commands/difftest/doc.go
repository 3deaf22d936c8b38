// Package difftest is the differential fuzzer: it sends the same random
// commands to Cairn and to Redis 8.8, and compares the replies.
//
//	go test -tags compat ./commands/difftest -seed 1 -commands 5000000 -timeout 0
//
// A run is a series of episodes. Each starts on empty servers and draws from
// its own seed a protocol, a layout, a few command families, and the size and
// style of its keys and elements. Checkpoints, evictions, restarts, crashes and
// comparisons of all the data fall between the commands. A failing episode is
// shrunk and printed with its seed.
//
// Replies must be the same bytes, errors included, except for what Redis itself
// leaves open:
//
//   - The order of a hash table, and of a set built from one. The tiny layout
//     keeps no order in hashes and sets.
//   - The order of elements that SORT with BY and ALPHA finds equal.
//   - Lexical ranges over unequal scores, which are not sent.
//   - Random picks. They must have the shape of Redis's, be members, and be
//     distinct where Redis promises it.
//   - Cursors. Whole walks are compared.
//   - Times that depend on the clock. They may differ by as much as the two
//     servers' clocks did.
//   - When lapsed keys and fields are reclaimed, which DBSIZE and HLEN show.
//   - The figures and encodings that OBJECT and MEMORY USAGE give.
//   - Times of delivery in streams, and the size of Redis's radix tree.
//   - The sign of a zero score, and how ZSCAN spells a score, where a sorted
//     set's history has left Redis with another encoding than its size calls for.
//   - Rounding in the scores that STOREDIST writes, which comes from Redis's C
//     library: one part in 10^13.
//
// OBJECT IDLETIME is not sent, nor two documented differences: LSET with an index
// past 32 bits, and SET with GET and a digest of the wrong length.
//
// To add commands, add a family to families_test.go. If Redis leaves part of a
// reply open, add a judge to judges_test.go.
package difftest
