// Package settings is the registry of the server's settings.
package settings

import (
	"math"
	"sync/atomic"
)

// Values is the settings at one moment. It is never changed once published.
type Values struct {
	RequirePass     string
	ProtoMaxBulkLen int64
}

// Registry holds the current settings.
type Registry struct{ current atomic.Pointer[Values] }

// New returns the default settings.
func New() *Registry {
	r := &Registry{}
	r.current.Store(&Values{ProtoMaxBulkLen: 512 << 20})
	return r
}

// Unlimited returns settings under which no command is too big, for replay.
func Unlimited() *Registry {
	r := New()
	r.Values().ProtoMaxBulkLen = math.MaxInt64 / 16
	return r
}

// Values returns the current settings, which the caller must not change.
func (r *Registry) Values() *Values { return r.current.Load() }
