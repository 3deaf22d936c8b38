package settings

import (
	"fmt"
	"math"

	"github.com/cairndb/cairn/compat/conf"
	"github.com/cairndb/cairn/kv"
)

var _ = add("Disk space and eviction",
	Setting{
		Name: "maxdisk", Default: "0",
		value: typed(func(v *Values) *int64 { return &v.Disk.MaxBytes }, decimal, parseMaxDisk),
		Doc: "Cairn's own. The [most disk](operations.md#disk-space) that the store may take, at least 1mb. Live data may fill four fifths of it. " +
			"0 means no limit under `noeviction`, and otherwise half of the space that was open to the store at the start.",
	},
	Setting{
		Name: "maxmemory-policy", Default: "noeviction",
		value: choice(func(v *Values) *kv.Eviction { return &v.Disk.Eviction }, evictions()),
		Doc: "What happens at `maxdisk`, not at `maxmemory`. `noeviction` refuses writes that add data. The others [evict keys](operations.md#eviction): " +
			"`allkeys-` or `volatile-` with `lru`, `lfu`, `lrm` or `random`, and `volatile-ttl`.",
	},
	Setting{
		Name: "maxmemory-samples", Default: "5",
		value: integer(1, 64, func(v *Values) *int64 { return &v.Disk.Samples }),
		Doc:   "How many keys are looked at for each one that is evicted.",
	},
	Setting{
		Name: "lfu-log-factor", Default: "10",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Disk.LFULogFactor }),
		Doc:   "How slowly a key's count of uses grows under an LFU policy.",
	},
	Setting{
		Name: "lfu-decay-time", Default: "1",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Disk.LFUDecayMinutes }),
		Doc:   "After how many idle minutes that count falls by one, or 0 for never.",
	},
)

func parseMaxDisk(text string) (int64, error) {
	n, ok := conf.ParseBytes(text)
	switch {
	case !ok:
		return 0, errNotSize
	case n != 0 && n < kv.MinDiskBytes:
		return 0, fmt.Errorf("argument must be at least %dmb, or 0 for the default", kv.MinDiskBytes>>20)
	}
	return n, nil
}

// evictions are in the order of Redis's error message.
func evictions() (options []option[kv.Eviction]) {
	for _, e := range []kv.Eviction{
		kv.VolatileLRU, kv.VolatileLFU, kv.VolatileRandom, kv.VolatileTTL, kv.VolatileLRM,
		kv.AllKeysLRU, kv.AllKeysLFU, kv.AllKeysRandom, kv.AllKeysLRM, kv.NoEviction,
	} {
		options = append(options, option[kv.Eviction]{e.String(), e})
	}
	return options
}
