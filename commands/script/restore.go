package script

import (
	"maps"
	"time"
)

// Policy says what Restore does with the libraries that are there.
type Policy uint8

// The policies of FUNCTION RESTORE.
const (
	Append  Policy = iota // keeps them, and refuses a library of the same name
	Replace               // keeps those that are not named again
	Flush                 // removes them
)

// Restore loads several libraries, as Load does each. After an error nothing has changed.
func (ls *Libraries) Restore(sources [][]byte, policy Policy, timeout time.Duration) error {
	added := NewLibraries(ls.options)
	if policy != Flush {
		added.runtime = ls.runtime
	}
	for _, source := range sources {
		if _, err := added.Load(source, false, timeout); err != nil {
			return err
		}
	}
	if policy != Flush {
		if err := ls.conflict(added, policy); err != nil {
			return err
		}
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	for name := range ls.libraries {
		if policy == Flush || added.libraries[name] != nil {
			ls.remove(name)
		}
	}
	ls.runtime = added.runtime
	maps.Copy(ls.libraries, added.libraries)
	maps.Copy(ls.functions, added.functions)
	return nil
}

func (ls *Libraries) conflict(added *Libraries, policy Policy) error {
	all := added.All()
	for _, library := range all {
		if policy == Append && ls.libraries[library.Name] != nil {
			return errorf("Library %s already exists", library.Name)
		}
	}
	for _, library := range all {
		for _, f := range library.Functions {
			if other := ls.functions[folded(f.Name)]; other != nil && added.libraries[other.Library.Name] == nil {
				return errorf("Function %s already exists", f.Name)
			}
		}
	}
	return nil
}
