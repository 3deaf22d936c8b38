package settings

import (
	"slices"
	"strings"
	"testing"
)

func TestClusterSettings(t *testing.T) {
	r, err := load(t, "cluster-enabled yes\ndatabases 16\ncluster-config-file nodes-6379.conf\ncluster-slave-validity-factor 0\n"+
		"cluster-etcd a:1, [::1]:2 https://c.example:3/\ncluster-slot-stats-enabled cpu net")
	if err != nil {
		t.Fatal(err)
	}
	v := r.Values()
	if etcd := v.Cluster.Etcd; v.Databases != 1 || etcd.TLS == nil || !slices.Equal(etcd.Endpoints, []string{"a:1", "[::1]:2", "https://c.example:3"}) {
		t.Errorf("got %d databases and %+v", v.Databases, v.Cluster)
	}

	const on = "cluster-enabled yes\n"
	for text, want := range map[string]string{
		"cluster-etcd a:1":                           "needs cluster-enabled yes",
		on + "cluster-etcd a":                        "HOST:PORT",
		on + "cluster-etcd":                          "HOST:PORT",
		on + "cluster-etcd a:65536":                  "HOST:PORT",
		on + "cluster-etcd https://me:hunter2@a:1":   "HOST:PORT",
		on + "cluster-etcd http://a:1,https://b:1":   "by TLS",
		on + "cluster-etcd-password hunter2":         "go together",
		on + "cluster-etcd-cert-file c.crt":          "cluster-etcd-key-file",
		on + "cluster-etcd-ca-cert-file missing.crt": "missing.crt",
		on + "cluster-etcd a:1\nport 0":              "could not reach",
		on + "cluster-name a/b":                      "letters, digits",
		on + "cluster-announce-ip 'a b'":             "alphanumeric",
		on + "replicaof a 1":                         "CLUSTER REPLICATE",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzEtcdEndpoints(f *testing.F) {
	f.Add("a:1, https://[::1]:2379/")
	f.Fuzz(func(t *testing.T, text string) {
		endpoints, err := parseEndpoints(text)
		if err != nil {
			return
		}
		if again, err := parseEndpoints(strings.Join(endpoints, ",")); err != nil || !slices.Equal(again, endpoints) {
			t.Errorf("%q gave %q, and that %q, error %v", text, endpoints, again, err)
		}
	})
}
