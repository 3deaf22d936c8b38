// Package kv is Cairn's store: typed keys in a write-back hot tier over Pebble,
// made durable by a journal. docs/architecture.md describes it as a whole.
//
// # Transactions
//
// Every access happens inside [Tx.Run], which locks the declared keys and
// journals the command if it changed anything.
//
// Methods on keys return no storage errors. A failed read unwinds the body and
// becomes Run's error. After the transaction's first change it stops the process
// instead, so a body reads all that it needs and then changes. Methods that take
// several elements keep to that order themselves.
//
// # Handles
//
// A typed handle on a missing key acts as an empty value. The first write creates
// the key, and removing the last element deletes it. Handles on one key stay
// coherent, and none outlives Run.
//
// Bytes handed in are copied. Bytes handed out are borrowed: they hold until the
// next call on that key, or the end of the iteration step. Ranks count from 0,
// ranges exclude their end, and both must be within bounds. A key must not be
// changed while it is iterated.
//
// # Any size
//
// Iterators run in bounded memory. During long work they let checkpoints and
// eviction pass, with the transaction's keys reserved. When a read-only command's
// reply grows, they switch to a frozen view, release the keys and drain the
// [Sink]. A result of unknown size is built in a [Tx.Scratch] key.
package kv
