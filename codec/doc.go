// Package codec defines the bytes that Cairn stores. It holds pure functions only.
//
// Integers are big-endian unless they are varints.
//
// # Rows
//
// A row belongs to a section, and its key is the section's prefix followed by a
// key within the section:
//
//	00000000 | 02                            the manifest
//	space:4  | 02 | name                     a key: form, [deadline:8], payload
//	space:4  | 02 | slot:2 | name            the same in cluster mode: see KeyOrder
//	space:4  | 04 | due:8 | name             the expiry index; no value
//	space:4  | 06 | object:8 | 4t   | key    an element of the object's tree t (0 or 1)
//	space:4  | 06 | object:8 | 4t+2 | id:8   an index node or a page of that tree
//
// A row's value starts with a tag. Tag 0 is followed by the value. Tag 1 marks a
// row whose key is over MaxKey or whose value is over PartSize:
//
//	key:   the first MaxKey bytes | SHA-256 of the whole key
//	value: 01 | varint length of the key's rest | varint length of the value | part 0
//
// The key's rest and the value are joined and cut into parts of PartSize. Parts
// 1 and up are rows of the next section (the prefix's last byte plus one):
//
//	stored key, padded with zeros to MaxKey+32 | its length:2 | part:4
//
// # Payloads
//
//	string        the bytes
//	packed        count:2 | records
//	large         object:8, and for a string length:8 | chunk size:4
//	record        varint key length | varint value length | key | value
//
// A hash with field deadlines ends in 8 more bytes: a time no later than the
// earliest of them.
//
//	        packed record            tree 0                           tree 1
//	hash    field, deadline|value    hash:4|field, deadline|value     deadline:8|field
//	set     member                   hash:4|member
//	zset    member, score            hash:4|member, score             score:8|member
//	list    value                    pages of values
//	string                           pages of chunk:4, bytes
//
// A field's deadline is a varint, 0 for none. A score is its 8 IEEE bytes, except
// in the keys of tree 1, where it is transformed to sort by value. There the
// value is one byte for -0 and empty otherwise.
//
// # Streams
//
// A stream is always large. Its payload goes on with its last serial number:8 and a
// StreamHeader in varints. Serials number its groups (G) and consumers (C), as varints,
// and order what has the same time. Tree 0 is pages of entries:
//
//	id:16                          varint node | varint fields | records of field, value
//
// Tree 1 is rows, where P is a producer's varint length | name | 00:
//
//	01 | name                      a group: G | entries read:8 | last id:16
//	02 | G | 01 | name             a consumer: C, seen, active + 1 (varints)
//	02 | G | 02 | C                its name
//	02 | G | 03 | id:16            a pending entry: C or 0, time, deliveries, serial (varints)
//	02 | G | 04 | C | id:16        the same by owner; no value
//	02 | G | 05 | time:8|serial:8  the same by time + 1, or 0 without an owner: id:16
//	03 | P | message               a receipt: id, time, serial (varints)
//	04 | P | serial:8              the same in its producer's order: message
//	05 | time:8 | serial:8         the same by time: the receipt's key
//
// # Index nodes
//
// A page is records. An index node is one run of a level of a tree's counted
// skiplist. Node 0 is the top.
//
//	level:1 | varint next free id (top only, else 0) | records
//	record: separator, varint elements | varint bytes | varint id
//
// # Tables
//
// The tables are Pebble's, with the filter that kv/table_filter.go describes.
//
// # Journal frames
//
//	header CRC:4 | body CRC:4 | length:8 | offset:8 | synced:8 | time:8 | RESP commands
//
// The CRCs are CRC-32C, and the header's is seeded by the store's history id.
package codec

import "errors"

// FormatVersion is the newest that this release reads. A store is marked with its KeyOrder's Format.
const FormatVersion = 2

// ErrMalformed reports stored bytes that do not decode.
var ErrMalformed = errors.New("malformed stored data")
