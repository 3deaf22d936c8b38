// Package rdb reads and writes Redis's snapshot format, as files and as the payloads of DUMP and RESTORE.
//
//	file     "REDIS0011" | records | 0xFF | CRC-64
//	payload  type | value | version (2 bytes) | CRC-64
//
// A [Reader] takes versions 1 to 14 and Valkey's 80, and a [Writer] gives 11 to 14 and 80. Both stream: the most
// that they hold at once is one key's name and one element, such as a hash field with its value or a stream entry.
// A string value is not an element, and passes in pieces.
//
// Input is not trusted. No length sizes an allocation before its bytes have arrived, and every structure is checked
// as it is read. The checks that would take memory in proportion to a value are left to the [Visitor].
package rdb
