package acl

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// DefaultName is the user that every connection starts as.
const DefaultName = "default"

const (
	errBlankInName   = cause("Usernames can't contain spaces or null characters")
	errEmptyName     = cause("Usernames can't be empty")
	errRemoveDefault = cause("The 'default' user cannot be removed")
)

// User is what a connection holds on to while the rules change.
type User struct {
	Name  string
	rules atomic.Pointer[Rules]
}

// Rules returns the rules in force.
func (u *User) Rules() *Rules { return u.rules.Load() }

// Directory is a server's users. It is safe for concurrent use.
type Directory struct {
	Default *User

	catalog *Catalog
	mu      sync.RWMutex
	users   map[string]*User
}

// NewDirectory has only the default user, who may do anything. An empty password stands for none.
func NewDirectory(catalog *Catalog, password string) *Directory {
	d := &Directory{catalog: catalog, users: map[string]*User{}}
	d.put(DefaultName, catalog.DefaultRules(password))
	d.Default = d.users[DefaultName]
	return d
}

// DefaultRules returns the rules of a default user that only requirepass describes.
func (c *Catalog) DefaultRules(password string) *Rules {
	rules, _ := Parser{Catalog: c}.Apply(nil, "on", "~*", "&*", "+@all", passwordRule(password)) // They are valid.
	return rules
}

func passwordRule(password string) string {
	if password == "" {
		return "nopass"
	}
	return ">" + password
}

// Find returns nil if there is no such user.
func (d *Directory) Find(name string) *User {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.users[name]
}

// Set applies all the rules or none to a user, whom it creates if need be.
func (d *Directory) Set(name string, allChannels bool, words ...string) error {
	if err := checkName(name); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var old *Rules
	if u := d.users[name]; u != nil {
		old = u.Rules()
	}
	rules, err := Parser{d.catalog, allChannels}.Apply(old, words...)
	if err == nil {
		d.put(name, rules)
	}
	return err
}

// SetDefaultPassword replaces the default user's passwords, as requirepass does.
func (d *Directory) SetDefaultPassword(password string) {
	_ = d.Set(DefaultName, false, "resetpass", passwordRule(password)) // They are valid.
}

func checkName(name string) error {
	switch {
	case name == "":
		return errEmptyName
	case hasBlank(name):
		return errBlankInName
	}
	return nil
}

// put needs mu.
func (d *Directory) put(name string, rules *Rules) {
	if d.users[name] == nil {
		d.users[name] = &User{Name: name}
	}
	d.users[name].rules.Store(rules)
}

// Delete removes users, and returns how many there were.
func (d *Directory) Delete(names ...string) (deleted int, err error) {
	if slices.Contains(names, DefaultName) {
		return 0, errRemoveDefault
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	before := len(d.users)
	for _, name := range names {
		d.remove(name)
	}
	return before - len(d.users), nil
}

// remove needs mu.
func (d *Directory) remove(name string) {
	if u := d.users[name]; u != nil {
		nothing := Parser{Catalog: d.catalog}.blank()
		nothing.removed = true
		u.rules.Store(&nothing)
		delete(d.users, name)
	}
}

// Roster is users' rules, by name.
type Roster map[string]*Rules

// Names returns the users' names in order.
func (r Roster) Names() []string { return slices.Sorted(maps.Keys(r)) }

// Roster returns the users as they are now.
func (d *Directory) Roster() Roster {
	d.mu.RLock()
	defer d.mu.RUnlock()
	roster := Roster{}
	for name, u := range d.users {
		roster[name] = u.Rules()
	}
	return roster
}

// Replace makes the roster the only users. If it lacks the default user, that one has DefaultRules.
func (d *Directory) Replace(roster Roster, defaultPassword string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name := range d.users {
		if roster[name] == nil && name != DefaultName {
			d.remove(name)
		}
	}
	for name, rules := range roster {
		d.put(name, rules)
	}
	if roster[DefaultName] == nil {
		d.put(DefaultName, d.catalog.DefaultRules(defaultPassword))
	}
}
