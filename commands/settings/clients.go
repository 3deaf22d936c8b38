package settings

import (
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/conf"
	"github.com/cairndb/cairn/compat/num"
)

// Clients is the settings about connections, and about what they may do.
type Clients struct {
	UnixSocket      string
	UnixSocketMode  fs.FileMode
	UnixSocketGroup string

	IdleSeconds, StallSeconds, KeepAliveSeconds int64

	memory memoryShare

	EnableProtected Access
	Renames         []conf.Directive // unchecked: only the server knows the commands
}

// memoryShare is a number of bytes, or a part of maxmemory. The zero value stands for the default.
type memoryShare struct{ bytes, percent int64 }

const defaultClientMemoryPercent = 20

// ClientMemory returns what all clients' buffers together may take, and whether the operator chose that.
func (v *Values) ClientMemory() (bytes int64, chosen bool) {
	switch share := v.Clients.memory; {
	case share.bytes > 0:
		return share.bytes, true
	case share.percent > 0:
		return v.MaxMemory / 100 * share.percent, true
	}
	return v.MaxMemory / 100 * defaultClientMemoryPercent, false
}

func (m memoryShare) String() string {
	if m.percent > 0 {
		return decimal(m.percent) + "%"
	}
	return decimal(m.bytes)
}

func parseMemoryShare(text string) (memoryShare, error) {
	if bytes, ok := conf.ParseBytes(text); ok {
		return memoryShare{bytes: bytes}, nil
	}
	digits, marked := strings.CutSuffix(text, "%")
	switch percent, ok := num.ParseInt([]byte(digits)); {
	case !marked || !ok || percent < 0:
		return memoryShare{}, errors.New("argument must be a memory or percent value")
	case percent > 100:
		return memoryShare{}, errors.New("percentage argument must be less or equal to 100")
	default:
		return memoryShare{percent: percent}, nil
	}
}

var accessOptions = []option[Access]{{"no", NoClients}, {"yes", AllClients}, {"local", LocalClients}}

var _ = add("Clients",
	Setting{
		Name: "unixsocket", Change: AtStart,
		value: text(func(v *Values) *string { return &v.Clients.UnixSocket }),
		Doc:   "The path of a Unix socket to listen on too. Its clients count as local.",
	},
	Setting{
		Name: "unixsocketperm", Default: "0", Change: AtStart,
		value: fileMode(func(v *Values) *fs.FileMode { return &v.Clients.UnixSocketMode }),
		Doc:   "That socket's mode, such as `770`. 0 leaves it to the umask.",
	},
	Setting{
		Name: "unixsocketgroup", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.Clients.UnixSocketGroup }),
		Doc:   "That socket's group, as in Valkey. Empty means the process's.",
	},
	Setting{
		Name: "timeout", Default: "0",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Clients.IdleSeconds }),
		Doc:   "After how many idle seconds a client is disconnected, or 0 for never. Subscribers, monitors, replicas and blocked clients are spared.",
	},
	Setting{
		Name: "client-stall-timeout", Default: "60",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Clients.StallSeconds }),
		Doc: "Cairn's own. After how many seconds a client that has stopped reading in the middle of a long reply is disconnected, or 0 for never. " +
			"Such a reply holds a snapshot, which keeps the disk space of deleted data in use.",
	},
	Setting{
		Name: "tcp-keepalive", Default: "300",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Clients.KeepAliveSeconds }),
		Doc:   "After how many quiet seconds a new connection is probed, or 0 for never. A peer that has vanished is dropped after twice that.",
	},
	Setting{
		Name: "maxmemory-clients", Default: "0",
		value: typed(func(v *Values) *memoryShare { return &v.Clients.memory }, memoryShare.String, parseMemoryShare),
		Doc: "What the [buffers of all clients](#client-buffers) may take of `maxmemory`, in bytes or as in `10%`. " +
			"0 means 20%, with the largest client left out of the count.",
	},
	Setting{
		Name: "enable-protected-configs", Default: "no", Change: AtStart,
		value: choice(func(v *Values) *Access { return &v.Clients.EnableProtected }, accessOptions),
		Doc:   "Who may change the protected settings: `no`, `yes`, or `local` for clients on this machine.",
	},
	Setting{
		Name: "rename-command", Change: FileOnly, Secret: true,
		value: accessor{addDirective: func(v *Values, d conf.Directive) { v.Clients.Renames = append(slices.Clip(v.Clients.Renames), d) }},
		Doc: "A command and the name that clients and scripts must call it by, or `\"\"` to turn it off. " +
			"ACL rules, the journal, replicas, MONITOR and SLOWLOG keep the real name.",
	},
)
