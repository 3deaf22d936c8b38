package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"

	"github.com/cairndb/cairn/compat/conf"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

// accessor moves one setting between text and its field. Where Redis refuses
// the same text, the error is worded as Redis words it.
type accessor struct {
	get func(*Values) string
	set func(*Values, string) error

	// A directive whose lines add up, or whose words may hold spaces, has these two as well.
	// A FileOnly one needs no others.

	// addLine takes one line of the file in place of set. The first one replaces the default.
	addLine func(v *Values, words []string, first bool) error
	// addDirective is addLine for a directive that is checked later, and so must keep its origin.
	addDirective func(*Values, conf.Directive)
	// lines returns the words of each line that CONFIG REWRITE writes, without the name.
	lines func(*Values) [][]string
}

func typed[T any](field func(*Values) *T, format func(T) string, parse func(string) (T, error)) accessor {
	return accessor{
		get: func(v *Values) string { return format(*field(v)) },
		set: func(v *Values, s string) error {
			value, err := parse(s)
			if err == nil {
				*field(v) = value
			}
			return err
		},
	}
}

func verbatim(s string) string { return s }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func text(field func(*Values) *string) accessor {
	return typed(field, verbatim, func(s string) (string, error) { return s, nil })
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func path(field func(*Values) *string) accessor {
	return typed(field, absolute, func(s string) (string, error) {
		if s == "" {
			return "", errors.New("argument must be a path")
		}
		return s, nil
	})
}

func addresses(field func(*Values) *[]string) accessor {
	return typed(field, func(list []string) string { return strings.Join(list, " ") }, func(s string) ([]string, error) {
		list := strings.Fields(s)
		if slices.ContainsFunc(list, func(word string) bool { return strings.Contains(word, ",") }) {
			return nil, errors.New("addresses are separated by spaces, not commas")
		}
		return list, nil
	})
}

func formatSource(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}

func parseSource(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil && s != "" {
		return addr, errors.New("argument must be an IP address")
	}
	return addr, nil
}

func integer(least, most int64, field func(*Values) *int64) accessor {
	return typed(field, decimal, func(s string) (int64, error) {
		n, ok := num.ParseInt([]byte(s))
		if !ok {
			return 0, errors.New("argument couldn't be parsed into an integer")
		}
		return n, checkRange(n, least, most)
	})
}

var errNotSize = errors.New("argument must be a memory value")

func size(least int64, field func(*Values) *int64) accessor {
	return typed(field, decimal, func(s string) (int64, error) {
		n, ok := conf.ParseBytes(s)
		if !ok {
			return 0, errNotSize
		}
		return n, checkRange(n, least, math.MaxInt64)
	})
}

func checkRange(n, least, most int64) error {
	if n < least || n > most {
		return fmt.Errorf("argument must be between %d and %d inclusive", least, most)
	}
	return nil
}

// memoryBudget shows what was asked for, as tools expect, but for 0, which says nothing of the budget.
var memoryBudget = accessor{
	get: func(v *Values) string { return decimal(cmp.Or(v.MaxMemoryAsked, v.MaxMemory)) },
	set: func(v *Values, s string) error {
		n, ok := conf.ParseBytes(s)
		if !ok {
			return errNotSize
		}
		v.MaxMemoryAsked, v.MaxMemory = n, max(n, kv.MinMemoryBytes)
		if n == 0 {
			v.MaxMemory = max(SystemMemory()/4, 2*kv.MinMemoryBytes)
		}
		return nil
	},
	lines: func(v *Values) [][]string { return [][]string{{conf.FormatBytes(v.MaxMemoryAsked)}} },
}

// SystemMemory returns the bytes of RAM in the machine, or the container's limit if that is less.
func SystemMemory() int64 { return systemMemory() }

var systemMemory = sync.OnceValue(func() int64 {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
})

type option[T comparable] struct {
	name  string
	value T
}

// spelled returns options whose values are their names.
func spelled(names ...string) (options []option[string]) {
	for _, name := range names {
		options = append(options, option[string]{name, name})
	}
	return options
}

func choice[T comparable](field func(*Values) *T, options []option[T]) accessor {
	var names []string
	for _, o := range options {
		names = append(names, o.name)
	}
	return oneOf(field, options, "argument(s) must be one of the following: "+strings.Join(names, ", "))
}

func yesNo(field func(*Values) *bool) accessor {
	return oneOf(field, []option[bool]{{"yes", true}, {"no", false}}, "argument must be 'yes' or 'no'")
}

func oneOf[T comparable](field func(*Values) *T, options []option[T], refusal string) accessor {
	format := func(value T) string {
		return options[slices.IndexFunc(options, func(o option[T]) bool { return o.value == value })].name
	}
	return typed(field, format, func(s string) (none T, _ error) {
		for _, o := range options {
			if strings.EqualFold(s, o.name) {
				return o.value, nil
			}
		}
		return none, errors.New(refusal)
	})
}

// only is a setting of which just one value is true of Cairn.
func only(value, refusal string) accessor {
	return accessor{
		get: func(*Values) string { return value },
		set: func(_ *Values, s string) error {
			if !strings.EqualFold(s, value) {
				return errors.New(refusal)
			}
			return nil
		},
	}
}
