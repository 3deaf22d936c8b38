package settings

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/openssl"
)

// Cluster holds the settings of a cluster's node.
type Cluster struct {
	Enabled       bool
	Name          string
	Etcd          Etcd
	NodeTimeoutMs int64

	IP, Hostname, HumanName       string
	BusPort, AnnouncedBusPort     int64
	ValidityFactor                int64
	Port, TLSPort                 int64
	Endpoint                      Endpoint
	FullCoverage, NoFailover      bool
	ReadsWhenDown, PubSubWhenDown bool
}

// Etcd says how to reach etcd.
type Etcd struct {
	Endpoints      []string // each HOST:PORT, perhaps after http:// or https://
	User, Password string
	TLS            *tls.Config // nil for none

	caFile string
	own    keyFiles
}

// Endpoint is what clients are told to reach a node by.
type Endpoint uint8

// The kinds of Endpoint.
const (
	ByIP Endpoint = iota
	ByHostname
	ByUnknownEndpoint
)

const maxNameBytes = 255

var _ = add("Cluster",
	Setting{
		Name: "cluster-enabled", Default: "no", Change: AtStart, repeatable: true,
		value: yesNo(func(v *Values) *bool { return &v.Cluster.Enabled }),
		Doc:   "Be a node of a [cluster](cluster.md). There is then only database 0, whatever `databases` says.",
	},
	Setting{
		Name: "cluster-etcd", Change: AtStart, repeatable: true, list: true, value: etcdEndpoints(),
		Doc: "Cairn's own. The members of etcd, as `HOST:PORT[,...]`. `https://` before them asks for TLS. Empty means a cluster of one node that owns every slot.",
	},
	Setting{
		Name: "cluster-name", Default: "cairn", Change: AtStart, repeatable: true,
		value: typed(func(v *Values) *string { return &v.Cluster.Name }, verbatim, parseClusterName),
		Doc:   "Cairn's own. It sets the prefix of the cluster's keys in etcd. Only nodes with the same name can meet.",
	},
	Setting{
		Name: "cluster-etcd-user", Change: AtStart, repeatable: true, Secret: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.User }),
		Doc:   "Cairn's own. The user as which to log in to etcd.",
	},
	Setting{
		Name: "cluster-etcd-password", Change: AtStart, repeatable: true, Secret: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.Password }),
		Doc:   "Cairn's own. That user's password.",
	},
	Setting{
		Name: "cluster-etcd-ca-cert-file", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.caFile }),
		Doc:   "Cairn's own. Use TLS, and check etcd's certificate against these authorities instead of the system's.",
	},
	Setting{
		Name: "cluster-etcd-cert-file", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.own.cert }),
		Doc:   "Cairn's own. Use TLS, and show etcd this certificate.",
	},
	Setting{
		Name: "cluster-etcd-key-file", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.own.key }),
		Doc:   "Cairn's own. That certificate's private key.",
	},
	Setting{
		Name: "cluster-etcd-key-file-pass", Change: AtStart, repeatable: true, Secret: true,
		value: text(func(v *Values) *string { return &v.Cluster.Etcd.own.password }),
		Doc:   "Cairn's own. The passphrase of that key.",
	},
	Setting{
		Name: "cluster-node-timeout", Default: "15000",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Cluster.NodeTimeoutMs }),
		Doc:   "For how many milliseconds a node's [lease](cluster.md#failover) lasts. etcd counts whole seconds, and by default grants no less than 2.",
	},
	Setting{
		Name: "cluster-announce-ip", value: typed(func(v *Values) *string { return &v.Cluster.IP }, verbatim, parseAnnouncedIP),
		Doc: "The address at which clients and other nodes reach this one. Empty means that the node [works it out](cluster.md#addresses).",
	},
	Setting{
		Name: "cluster-announce-port", Default: "0",
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Cluster.Port }),
		Doc:   "The port that goes with it. 0 means `port`.",
	},
	Setting{
		Name: "cluster-announce-tls-port", Default: "0",
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Cluster.TLSPort }),
		Doc:   "The same for TLS. 0 means `tls-port`.",
	},
	Setting{
		Name: "cluster-announce-hostname", value: typed(func(v *Values) *string { return &v.Cluster.Hostname }, verbatim, parseHostname),
		Doc: "The node's host name, for CLUSTER NODES, SLOTS and SHARDS.",
	},
	Setting{
		Name: "cluster-preferred-endpoint-type", Default: "ip",
		value: choice(func(v *Values) *Endpoint { return &v.Cluster.Endpoint },
			[]option[Endpoint]{{"ip", ByIP}, {"hostname", ByHostname}, {"unknown-endpoint", ByUnknownEndpoint}}),
		Doc: "What redirections name a node by: `ip`, `hostname`, or `unknown-endpoint` for the host that the client already uses.",
	},
	Setting{
		Name: "cluster-require-full-coverage", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.Cluster.FullCoverage }),
		Doc:   "Whether the cluster counts as down while any slot has no live primary.",
	},
	Setting{
		Name: "cluster-allow-reads-when-down", Default: "no",
		value: yesNo(func(v *Values) *bool { return &v.Cluster.ReadsWhenDown }),
		Doc:   "Serve reads while the cluster is down. While only etcd is away they go on regardless.",
	},
	Setting{
		Name: "cluster-allow-pubsubshard-when-down", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.Cluster.PubSubWhenDown }),
		Doc:   "Serve shard channels while the cluster is down.",
	},
	Setting{
		Name: "cluster-replica-no-failover", Alias: "cluster-slave-no-failover", Default: "no",
		value: yesNo(func(v *Values) *bool { return &v.Cluster.NoFailover }),
		Doc:   "Keep this replica from taking over by itself. CLUSTER FAILOVER still works.",
	},
	Setting{
		Name: "cluster-replica-validity-factor", Alias: "cluster-slave-validity-factor", Default: "10",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Cluster.ValidityFactor }),
		Doc:   "For how many node timeouts a replica may have been cut off from its living primary, and still take over. 0 means any time.",
	},
	Setting{
		Name: "cluster-announce-human-nodename", value: typed(func(v *Values) *string { return &v.Cluster.HumanName }, verbatim, parseHumanName),
		Doc: "A name for this node in the logs of the others.",
	},
	Setting{
		Name: "cluster-port", Default: "0", Change: AtStart, repeatable: true,
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Cluster.BusPort }),
		Doc:   "Only shown, in CLUSTER NODES. Nodes talk over their ordinary ports, and nothing listens on this one.",
	},
	Setting{
		Name: "cluster-announce-bus-port", Default: "0",
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.Cluster.AnnouncedBusPort }),
		Doc:   "Shown in its place.",
	},
)

// etcdEndpoints has an addLine because that keeps a bad value, which may be a URL with a password, out of the error.
func etcdEndpoints() accessor {
	a := typed(func(v *Values) *[]string { return &v.Cluster.Etcd.Endpoints }, func(list []string) string { return strings.Join(list, ",") }, parseEndpoints)
	a.addLine = func(v *Values, words []string, _ bool) error {
		if len(words) == 0 {
			return errEndpoints
		}
		return a.set(v, strings.Join(words, ","))
	}
	return a
}

var errEndpoints = errors.New("it takes HOST:PORT[,...], as in '10.0.0.1:2379,10.0.0.2:2379'")

func parseEndpoints(text string) (endpoints []string, _ error) {
	for _, endpoint := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		endpoint = strings.TrimSuffix(endpoint, "/")
		host, port, err := net.SplitHostPort(withoutScheme(endpoint))
		if n, _ := strconv.ParseUint(port, 10, 32); err != nil || n == 0 || n > math.MaxUint16 || !IsHost(host) || strings.Contains(host, "@") {
			return nil, errEndpoints
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

func withoutScheme(endpoint string) string {
	if rest, ok := strings.CutPrefix(endpoint, "https://"); ok {
		return rest
	}
	return strings.TrimPrefix(endpoint, "http://")
}

// spelledWith reports whether text has only ASCII letters, digits and the given marks.
func spelledWith(text, marks string) bool {
	return strings.Trim(text, marks+"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

func parseClusterName(text string) (string, error) {
	if text == "" || len(text) > maxNameBytes || !spelledWith(text, "-_.") {
		return "", fmt.Errorf("it takes 1 to %d letters, digits, hyphens, underscores or dots", maxNameBytes)
	}
	return text, nil
}

func parseHostname(text string) (string, error) {
	switch {
	case len(text) > maxNameBytes:
		return "", sentenceError("Hostnames must be less than 256 characters")
	case !spelledWith(text, "-."):
		return "", sentenceError("Hostnames may only contain alphanumeric characters, hyphens or dots")
	}
	return text, nil
}

func parseHumanName(text string) (string, error) {
	if len(text) > maxNameBytes || !spelledWith(text, "!#$%&()*+-.:;<>?@[]^_{|}~") {
		return "", sentenceError("Announced human node name contained invalid character")
	}
	return text, nil
}

func parseAnnouncedIP(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return text, nil
	}
	return parseHostname(text)
}

// settleCluster checks the cluster's settings against the others, and loads etcd's certificates.
func (v *Values) settleCluster() error {
	etcd := &v.Cluster.Etcd
	switch {
	case !v.Cluster.Enabled && len(etcd.Endpoints) > 0:
		return errors.New("cluster-etcd needs cluster-enabled yes")
	case !v.Cluster.Enabled:
		return nil
	case v.Replica.Primary.Host != "":
		return errors.New("replicaof is not allowed in cluster mode; send the node CLUSTER REPLICATE instead")
	case (etcd.User == "") != (etcd.Password == ""):
		return errors.New("cluster-etcd-user and cluster-etcd-password go together")
	case len(etcd.Endpoints) > 0 && v.Port == 0 && (v.TLS.Port == 0 || !v.TLSCluster || !v.Replica.TLS):
		return errors.New("other nodes could not reach this one: give it a port, or a tls-port with tls-cluster yes and tls-replication yes")
	}
	v.Databases = 1
	return v.loadEtcdTLS()
}

func (v *Values) loadEtcdTLS() (err error) {
	etcd := &v.Cluster.Etcd
	uses := func(scheme string) bool {
		return slices.ContainsFunc(etcd.Endpoints, func(endpoint string) bool { return strings.HasPrefix(endpoint, scheme) })
	}
	if etcd.caFile+etcd.own.cert+etcd.own.key == "" && !uses("https://") {
		return nil
	} else if uses("http://") {
		return errors.New("cluster-etcd has an http:// member, though etcd is to be reached by TLS")
	}
	etcd.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if etcd.caFile != "" {
		if etcd.TLS.RootCAs, err = openssl.Authorities(v.Path(etcd.caFile), ""); err != nil {
			return fmt.Errorf("cluster-etcd-ca-cert-file: %w", err)
		}
	}
	etcd.TLS.Certificates, err = v.loadKey("cluster-etcd", etcd.own, false)
	return err
}
