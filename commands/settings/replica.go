package settings

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/num"
)

// Replica holds the settings of a server that follows another.
type Replica struct {
	Primary        Address // none on a primary
	User, Password string
	TLS            bool
	TimeoutSeconds int64
	ServeStale     bool
	Priority       int64
	Announced      bool
	AnnounceIP     string
	AnnouncePort   int64
}

// Address is where a server listens. The zero Address stands for none.
type Address struct {
	Host string
	Port int64
}

func (a Address) String() string { return net.JoinHostPort(a.Host, decimal(a.Port)) }

// IsHost reports whether text can stand for a host in redis.conf and in INFO.
func IsHost(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`/\"'#,`, c) })
}

func formatPrimary(a Address) string {
	if a.Host == "" {
		return ""
	}
	return a.Host + " " + strconv.FormatInt(a.Port, 10)
}

func parsePrimary(text string) (Address, error) {
	if text == "" || strings.EqualFold(text, "no one") {
		return Address{}, nil
	}
	host, digits, _ := strings.Cut(text, " ")
	port, ok := num.ParseInt([]byte(digits))
	if !ok || !IsHost(host) || port < 0 || port > math.MaxUint16 {
		return Address{}, errors.New("it takes a host and a port, as in 'replicaof 10.0.0.1 6379'")
	}
	return Address{host, port}, nil
}

var _ = add("Replica",
	Setting{
		Name: "replicaof", Alias: "slaveof", Change: AtStart, list: true,
		value: typed(func(v *Values) *Address { return &v.Replica.Primary }, formatPrimary, parsePrimary),
		Doc:   "The host and port of the primary to [follow](replication.md). The command REPLICAOF changes it.",
	},
	Setting{
		Name: "masterauth", Secret: true,
		value: text(func(v *Values) *string { return &v.Replica.Password }),
		Doc:   "The password to give to the primary.",
	},
	Setting{
		Name: "masteruser", Secret: true,
		value: text(func(v *Values) *string { return &v.Replica.User }),
		Doc:   "The user that goes with `masterauth`. It needs PSYNC and REPLCONF.",
	},
	Setting{
		Name: "tls-replication", Default: "no",
		value: yesNo(func(v *Values) *bool { return &v.Replica.TLS }),
		Doc:   "Connect to the primary with TLS, and announce `tls-port` to it.",
	},
	Setting{
		Name: "repl-timeout", Default: "60",
		value: integer(1, math.MaxInt32, func(v *Values) *int64 { return &v.Replica.TimeoutSeconds }),
		Doc:   "After how many seconds of silence either end drops a replication link. It must exceed the primary's `repl-ping-replica-period`.",
	},
	Setting{
		Name: "replica-serve-stale-data", Alias: "slave-serve-stale-data", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.Replica.ServeStale }),
		Doc:   "Whether a replica serves its data while the link is down or a full sync is under way. If not, it answers MASTERDOWN.",
	},
	Setting{
		Name: "replica-read-only", Alias: "slave-read-only", Default: "yes",
		value: only("yes", "a Cairn replica's journal holds only its primary's stream, so it cannot take writes of its own; REPLICAOF NO ONE makes it writable"),
		Doc:   "Only `yes`: a replica takes no writes of its own.",
	},
	Setting{
		Name: "replica-priority", Alias: "slave-priority", Default: "100",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Replica.Priority }),
		Doc:   "Sentinel promotes the replica with the lowest number, and never one with 0.",
	},
	Setting{
		Name: "replica-announced", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.Replica.Announced }),
		Doc:   "Whether Sentinel tells clients of this replica.",
	},
	Setting{
		Name: "replica-announce-ip", Alias: "slave-announce-ip",
		value: text(func(v *Values) *string { return &v.Replica.AnnounceIP }),
		Doc:   "The address that the primary lists for this replica, if not the one that it connects from.",
	},
	Setting{
		Name: "replica-announce-port", Alias: "slave-announce-port", Default: "0",
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Replica.AnnouncePort }),
		Doc:   "The port that the primary lists for this replica. 0 means the one that it listens on.",
	},
)
