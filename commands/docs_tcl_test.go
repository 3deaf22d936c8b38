package commands

// tclSection ends the command reference.
const tclSection = `
## Redis's own tests

Of the 2,102 tests in Redis 7.4's Tcl suite that Redis 8.8 passes as an external server, Cairn passes all but these.

| Unit | Tests | Why |
|---|---|---|
| hash | Hash ziplist of various encodings (twice) | It expects a hash with a 64 KB value to keep the order of insertion. Only a [small hash](architecture.md#the-data-folder) does. |
| string | trim on SET with big value | It runs only if the allocator is jemalloc. |
| stream-cgroups | XREADGROUP from PEL does not change dirty | Cairn journals a second reading, so that delivery counts survive a crash. It therefore counts as a change. |
| scripting | reject script do not cause a Lua stack leak; Consistent eval error reporting | They expect an OOM error from a tiny maxmemory. Cairn refuses no write for lack of RAM. |
| tracking | Tracking invalidation message of eviction keys should be before response | It expects maxmemory to evict a key. Cairn evicts only at maxdisk. |
| functions | FUNCTION - async function flush rebuilds Lua VM without causing race condition between main and lazyfree thread | It measures Lua's own heap and Redis's thread that frees it. Cairn has neither. |

A few more fail now and then, mostly on a busy machine: the three of UNSUBSCRIBE "without arguments", "BRPOPLPUSH does not affect WATCH
while still blocked" and "MONITOR log blocked command only once". They send on one connection without waiting for the reply on another,
and Cairn serves the two at the same time.

Eleven tests of hash fields pass only under DEBUG SET-ACTIVE-EXPIRE 0, which they send. Then lapsed fields count in HLEN and EXISTS
until a command names them, as in Redis. Otherwise Cairn removes them all when a command opens the hash, so none is ever counted.
`
