package kv

import (
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

func filterOf(policy filterPolicy, keys int) []byte {
	w := policy.NewWriter(pebble.TableFilter)
	for i := range keys {
		w.AddKey(fmt.Append(nil, "key:", i))
	}
	return w.Finish(nil)
}

func TestAFilterHoldsItsKeysAndFewOthers(t *testing.T) {
	const keys = 50_000
	for policy, most := range map[filterPolicy]float64{11: 0.008, 16: 0.0015, 20: 0.0005} {
		filter, falseMatches := filterOf(policy, keys), 0
		for i := range 2 * keys {
			switch may := policy.MayContain(pebble.TableFilter, filter, fmt.Append(nil, "key:", i)); {
			case i < keys && !may:
				t.Fatalf("with %d bits, key %d is hidden", policy, i)
			case i >= keys && may:
				falseMatches++
			}
		}
		if float64(falseMatches) > most*keys {
			t.Errorf("with %d bits, %d of %d missing keys match", policy, falseMatches, keys)
		}
	}
}

// Stored filters would hide rows if a key's bits ever moved.
func TestAFiltersBytesStayAsTheyAre(t *testing.T) {
	const want = "00000000040000000000000020000000000000000000040000000000000000200000000080000000080000000000000000080000000000000000000000008000" +
		"c00000000000004000000a0000200000400001100000000000000000005080000000000000901000000401000400000008000000000200010000010000001008"
	if got := hex.EncodeToString(filterOf(200, 4)); got != want {
		t.Errorf("got %s", got)
	}
}
