package acl

import (
	"bytes"
	"slices"

	"github.com/cairndb/cairn/compat/glob"
)

// Reason is why something is refused.
type Reason uint8

// The reasons. Where selectors refuse a command for several, the latest here is given.
const (
	Allowed Reason = iota
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedAuth
	DeniedCertificate
	reasons
)

// String returns the reason as ACL LOG words it.
func (r Reason) String() string {
	return [reasons]string{"", "command", "key", "channel", "auth", "tls-cert"}[r]
}

// Call is a command with its arguments, as far as rules care.
type Call struct {
	ID     int // in the Catalog
	Args   [][]byte
	Public bool // no rule can forbid the command

	Keys      []int     // positions in Args
	KeyAccess [2]Access // to the first key, and to the others
	// ReadsAnyKey is for a command that reads keys which its arguments do not name.
	ReadsAnyKey bool

	Channels int  // how many follow the command's name
	Patterns bool // they are patterns
}

// Verdict is the outcome of a check.
type Verdict struct {
	Reason Reason
	At     int // the position of the key or channel
}

// Unrestricted reports whether Check would allow every call.
func (r *Rules) Unrestricted() bool { return r.unrestricted }

// Check allows a call if one selector allows all of it.
func (r *Rules) Check(call *Call) (worst Verdict) {
	for i := range r.selectors {
		switch v := r.selectors[i].check(call); {
		case v.Reason == Allowed:
			return v
		case v.Reason > worst.Reason, v.Reason == worst.Reason && v.At > worst.At:
			worst = v
		}
	}
	return worst
}

// MayUseChannel reports whether any selector covers a channel or a pattern.
func (r *Rules) MayUseChannel(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(r.selectors, func(s Selector) bool { return s.mayUseChannel(name, isPattern) })
}

func (s *Selector) check(call *Call) Verdict {
	if !call.Public && !s.allowed[call.ID] && !s.allowsFirstArg(call) {
		return Verdict{DeniedCommand, 0}
	}
	for nth, at := range call.Keys {
		if !s.mayUseKey(call.Args[at], call.KeyAccess[min(nth, 1)]) {
			return Verdict{DeniedKey, at}
		}
	}
	if call.ReadsAnyKey && !s.allKeys &&
		!slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access&Read != 0 && string(p.glob) == "*" }) {
		return Verdict{DeniedKey, 0}
	}
	for at := 1; at <= call.Channels; at++ {
		if !s.mayUseChannel(call.Args[at], call.Patterns) {
			return Verdict{DeniedChannel, at}
		}
	}
	return Verdict{}
}

func (s *Selector) allowsFirstArg(call *Call) bool {
	return len(call.Args) > 1 && slices.ContainsFunc(s.firstArgs[call.ID], func(allowed string) bool {
		return slices.EqualFunc(call.Args[1], []byte(allowed), func(a, b byte) bool { return lowerByte(a) == b })
	})
}

func (s *Selector) mayUseKey(name []byte, access Access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access&access == access && glob.Match(p.glob, name) })
}

// mayUseChannel allows a pattern only if a rule spells it the same way.
func (s *Selector) mayUseChannel(name []byte, isPattern bool) bool {
	return s.allChannels || slices.ContainsFunc(s.channels, func(allowed []byte) bool {
		if isPattern {
			return bytes.Equal(allowed, name)
		}
		return glob.Match(allowed, name)
	})
}
