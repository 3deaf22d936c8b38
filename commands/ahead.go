package commands

import (
	"errors"

	"github.com/cairndb/cairn/compat/resp"
)

// maxAheadCommands is how far a session looks into its pipeline.
const maxAheadCommands = 256

// memberSpec says which arguments a command looks up in its first key: every step'th from first on.
// A step of 0 stands for that one alone, and a negative first for those that end with the last argument.
type memberSpec struct{ first, step int }

var memberSpecs = map[string]memberSpec{
	"hget": {2, 0}, "hexists": {2, 0}, "hstrlen": {2, 0}, "hsetnx": {2, 0}, "hincrby": {2, 0}, "hincrbyfloat": {2, 0},
	"hmget": {2, 1}, "hdel": {2, 1}, "hset": {2, 2}, "hmset": {2, 2},
	"sismember": {2, 0}, "smismember": {2, 1}, "sadd": {2, 1}, "srem": {2, 1},
	"zscore": {2, 0}, "zrank": {2, 0}, "zrevrank": {2, 0}, "zincrby": {3, 0}, "zmscore": {2, 1}, "zrem": {2, 1}, "zadd": {-3, 2},
	"geopos": {2, 1}, "geohash": {2, 1}, "geoadd": {-4, 3},
}

var errFarEnough = errors.New("no more commands are worth a look")

// Cold reports whether the session's commands have lately needed the disk.
func (s *Session) Cold() bool { return s.tx.Cold() }

// ReadAhead may precede Do. If the session has been missing the hot tier, it fetches at once what this
// command and the whole ones in pipeline will need.
func (s *Session) ReadAhead(args Args, pipeline []byte) {
	if s.commandsAhead > 0 {
		s.commandsAhead--
	} else if s.tx.Cold() && !s.needsAuth() {
		s.tx.DropAhead()
		if s.expect(args) {
			// It also ends at a command that has not all arrived, or that Do is going to refuse.
			_ = resp.EachCommand(pipeline, func(next [][]byte) error {
				if s.commandsAhead++; s.commandsAhead == maxAheadCommands || !s.expect(next) {
					return errFarEnough
				}
				return nil
			})
		}
		s.tx.ReadAhead()
	}
}

// expect reports whether the next command is worth a look too.
func (s *Session) expect(args Args) bool {
	c := findCommand(args[0])
	switch {
	case c == nil || !c.accepts(len(args)) || c.Flags&PubSub != 0:
		return true
	case c.fullName == "select":
		return false
	case c.fullName == "exec" && s.commandsAhead == 0:
		for _, name := range s.multi.keys {
			if !s.tx.Expect(name, nil) {
				return false
			}
		}
	}
	if m, ok := memberSpecs[c.fullName]; ok {
		first, step := m.first, m.step
		if first < 0 {
			first = -first + (len(args)-1+first)%step
		}
		if step == 0 {
			step = len(args)
		}
		for i := first; i < len(args); i += step {
			if !s.tx.Expect(args[1], args[i]) {
				return false
			}
		}
		return true
	}
	s.keyPositions = c.Keys.appendPositions(s.keyPositions[:0], args)
	for _, i := range s.keyPositions {
		if !s.tx.Expect(args[i], nil) {
			return false
		}
	}
	return true
}
