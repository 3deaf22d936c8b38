package resptest

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

// Etcd is an etcd of one member on the loopback interface, found on PATH.
type Etcd struct {
	// Addr is where clients connect.
	Addr string

	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartEtcd starts an etcd that keeps its data in dir, and returns once it serves.
func StartEtcd(dir string) (*Etcd, error) {
	e := &Etcd{Addr: "127.0.0.1:" + strconv.Itoa(FreePort())}
	clients, peers := "http://"+e.Addr, "http://127.0.0.1:"+strconv.Itoa(FreePort())
	e.args = []string{"--name", "only", "--data-dir", dir, "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "only=" + peers}
	return e, e.Start()
}

// Start starts it again after Kill, on its old data and ports.
func (e *Etcd) Start() error {
	var output bytes.Buffer
	cmd, exited := exec.Command("etcd", e.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	e.cmd, e.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Its output says more.
		close(exited)
	}()
	for deadline := time.Now().Add(startTimeout); !e.healthy(); {
		select {
		case <-exited:
			return fmt.Errorf("etcd did not start (%v):\n%s", cmd.ProcessState, &output)
		case <-time.After(20 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			e.Kill()
		}
	}
	return nil
}

func (e *Etcd) healthy() bool {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + e.Addr + "/health")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// Kill ends it as kill -9 does, and waits for that.
func (e *Etcd) Kill() {
	_ = e.cmd.Process.Kill() // Fails only if it has ended already.
	<-e.exited
}

// Cluster is servers in cluster mode, Cairn's or Redis's. One goroutine at a time may change it.
type Cluster struct {
	// Dir gets a folder for each node.
	Dir string
	// Command says how to start a node in a folder.
	Command func(dir string) (program string, args []string)
	// Password is what the nodes require, if anything.
	Password string

	Nodes []*Node
}

// Node is a server of a Cluster. Restart replaces its Process.
type Node struct {
	*Process
	ID, Dir string

	cluster *Cluster
	program string
	args    []string
}

// Add starts a node that knows no other.
func (c *Cluster) Add() (_ *Node, err error) {
	n := &Node{cluster: c, Dir: filepath.Join(c.Dir, "node-"+strconv.Itoa(len(c.Nodes)))}
	if err := os.Mkdir(n.Dir, 0o700); err != nil {
		return nil, err
	}
	n.program, n.args = c.Command(n.Dir)
	if n.Process, err = Start(n.program, n.args...); err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	id, err := n.Ask("CLUSTER", "MYID")
	n.ID = id.Text
	return n, err
}

// Restart starts a node that has ended, on its old data and port.
func (n *Node) Restart() error {
	p, err := StartOn(n.Port, n.program, n.args...)
	if err == nil {
		n.Process = p
	}
	return err
}

// Ask runs a command on a connection of its own. An error reply is an error too.
func (n *Node) Ask(args ...string) (Value, error) {
	client, err := Dial(n.Addr)
	if err != nil {
		return Value{}, err
	}
	defer func() { _ = client.Close() }()
	commands := [][]string{args}
	if n.cluster.Password != "" {
		commands = [][]string{{"AUTH", n.cluster.Password}, args}
	}
	if err := client.Conn.SetDeadline(time.Now().Add(startTimeout)); err != nil {
		return Value{}, err
	}
	replies, err := client.Pipeline(commands)
	if err != nil {
		return Value{}, err
	}
	reply := replies[len(replies)-1]
	if reply.Kind == Error {
		err = fmt.Errorf("%.30q on %s: %s", args[:min(len(args), 4)], n.Addr, reply.Text)
	}
	return reply, err
}

// Field returns a field of INFO or CLUSTER INFO, or nothing if the node does not answer.
func (n *Node) Field(name string, command ...string) string {
	info, _ := n.Ask(command...)
	_, rest, _ := strings.Cut("\n"+info.Text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Manage runs redis-cli --cluster, found on PATH, and returns what it printed. It says yes to every question.
func (c *Cluster) Manage(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "redis-cli", slices.Concat([]string{"--cluster"}, args, []string{"--cluster-yes"})...)
	if cmd.Stdin = strings.NewReader(strings.Repeat("yes\n", 10)); c.Password != "" {
		cmd.Env = append(os.Environ(), "REDISCLI_AUTH="+c.Password)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("redis-cli --cluster %s: %w\n%s", strings.Join(args, " "), err, out[max(len(out)-3000, 0):])
	}
	return string(out), err
}

// Create starts three primaries, each with so many replicas, and forms them into a cluster that is Settled.
// The first three nodes are the primaries, in the order of their slots.
func (c *Cluster) Create(ctx context.Context, replicas int) error {
	args := []string{"create"}
	for range 3 * (1 + replicas) {
		n, err := c.Add()
		if err != nil {
			return err
		}
		args = append(args, n.Addr)
	}
	if _, err := c.Manage(ctx, append(args, "--cluster-replicas", strconv.Itoa(replicas))...); err != nil {
		return err
	}
	for deadline := time.Now().Add(startTimeout); !c.Settled(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) || ctx.Err() != nil {
			return fmt.Errorf("the cluster did not settle within %v", startTimeout)
		}
	}
	return nil
}

// Settled reports whether every node serves, sees the same slots and no failure, and follows its primary if it has one.
func (c *Cluster) Settled() bool {
	var first []string
	for i, n := range c.Nodes {
		nodes, err := n.Ask("CLUSTER", "NODES")
		if err != nil || strings.Contains(nodes.Text, "fail") || n.Field("cluster_state", "CLUSTER", "INFO") != "ok" ||
			strings.Contains(nodes.Text, "myself,slave") && n.Field("master_link_status", "INFO", "replication") != "up" {
			return false
		}
		var view []string
		for line := range strings.Lines(nodes.Text) {
			line, _, _ = strings.Cut(line, "[") // Only a node itself shows its open slots.
			if fields := strings.Fields(line); len(fields) >= 8 {
				view = append(view, fmt.Sprint(fields[0], fields[3], fields[8:]))
			}
		}
		if slices.Sort(view); i == 0 {
			first = view
		} else if !slices.Equal(view, first) {
			return false
		}
	}
	return true
}

// Shard returns the primary of a slot and then its replicas, as one node sees them, or nothing if it does not answer.
func (c *Cluster) Shard(seenBy *Node, n int) (members []*Node) {
	ranges, _ := seenBy.Ask("CLUSTER", "SLOTS")
	for _, r := range ranges.Items {
		if int(r.Items[0].Int()) > n || int(r.Items[1].Int()) < n {
			continue
		}
		for _, member := range r.Items[2:] {
			if at := slices.IndexFunc(c.Nodes, func(node *Node) bool { return node.ID == member.Items[2].Text }); at >= 0 {
				members = append(members, c.Nodes[at])
			}
		}
	}
	return members
}

// Kill ends all nodes as kill -9 does.
func (c *Cluster) Kill() {
	for _, n := range c.Nodes {
		n.Kill()
	}
}

// TagFor returns a hash tag, with its braces, of a slot.
func TagFor(n int) string { return slotTags()[n] }

var slotTags = sync.OnceValue(func() []string {
	tags := make([]string, slot.Count)
	for i, missing := 0, slot.Count; missing > 0; i++ {
		tag := "{" + strconv.Itoa(i) + "}"
		if n := slot.Of([]byte(tag)); tags[n] == "" {
			tags[n], missing = tag, missing-1
		}
	}
	return tags
})
