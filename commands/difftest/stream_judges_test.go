//go:build compat

package difftest

import (
	"slices"
	"strings"
)

// readyToAdd moves a stream's ids ahead of the clocks, and reports whether "*" will do the same on both servers.
func (d *duel) readyToAdd(key string) bool {
	ahead := func() bool {
		info := d.ask("XINFO", "STREAM", key).Leaves()
		at := slices.Index(info, "last-generated-id")
		return at >= 0 && strings.Index(info[at+1], "-") == len(futureMs)+1
	}
	if !ahead() {
		seed := []string{"XADD", key, futureMs + "0-0", "f", "first"}
		exact(d, seed, d.ask(seed...))
	}
	return ahead()
}

// timeless compares exactly, but for times and what depends on Redis's radix tree.
func timeless(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error { return differ(withoutTimes(got), withoutTimes(r[0])) }, args)
}

func withoutTimes(r reply) reply {
	plain := reply{Kind: r.Kind, Text: r.Text}
	// A pending or claimed entry is an id, perhaps an owner or fields, a time and a count.
	n := len(r.Items)
	isPending := (n == 3 || n == 4) && strings.Contains(r.Items[0].Text, "-")
	for i, item := range r.Items {
		name := r.Items[max(i-1, 0)].Text
		switch {
		case item.Text == "-1":
		case isPending && i == n-2 && item.Kind == ':',
			slices.Contains([]string{"idle", "inactive", "seen-time", "active-time", "radix-tree-keys", "radix-tree-nodes"}, name):
			item = reply{Kind: item.Kind}
		}
		plain.Items = append(plain.Items, withoutTimes(item))
	}
	return plain
}
