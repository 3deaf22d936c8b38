package commands

// tclSection ends the command reference.
const tclSection = `
## Redis's own tests

Of the 2,102 tests in Redis 7.4's Tcl suite that Redis 8.8 passes as an external server, Cairn passes all but these.

| Unit | Tests | Why |
|---|---|---|
| hash-field-expire | Lazy Expire - fields are lazy deleted; Lazy Expire - HLEN does count expired fields; Lazy Expire - verify various HASH commands handling expired fields; Test HSCAN with mostly expired fields return empty result; Test RENAME hash with fields to be expired (each for two encodings); the second "Test listpack converts to ht and active expiry works" | They turn off background expiry, and expect lapsed fields to count in HLEN, EXISTS, HDEL or HSCAN's steps. Cairn removes them when a command opens the hash, so none is ever counted. |
| string | trim on SET with big value | It runs only if the allocator is jemalloc. |
| stream-cgroups | XREADGROUP from PEL does not change dirty | Cairn journals a second reading, so that delivery counts survive a crash. It therefore counts as a change. |
| scripting | reject script do not cause a Lua stack leak; Consistent eval error reporting | They expect an OOM error from a tiny maxmemory. Cairn refuses no write for lack of RAM. |
| tracking | Tracking invalidation message of eviction keys should be before response | It expects maxmemory to evict a key. Cairn evicts only at maxdisk. |
| functions | FUNCTION - async function flush rebuilds Lua VM without causing race condition between main and lazyfree thread | It measures Lua's own heap and Redis's thread that frees it. Cairn has neither. |

The tests of UNSUBSCRIBE, PUNSUBSCRIBE and SUNSUBSCRIBE without arguments fail now and then. They publish on one connection without
waiting for the reply on another, and Cairn serves the two at the same time.
`
