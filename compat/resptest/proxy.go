package resptest

import (
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
)

// Proxy passes TCP connections on to a server, and can cut them.
type Proxy struct {
	Port string

	mu     sync.Mutex
	target string
	conns  []net.Conn
	left   int // how many more bytes may come from the server before a cut, if above 0
}

// StartProxy starts a proxy on the loopback interface that lives as long as the test.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), target: target}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Aim("")
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.connect(client)
		}
	}()
	return p
}

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var server net.Conn
	if p.target != "" {
		server, _ = net.Dial("tcp", p.target) // The client learns of a failure by the close.
	}
	if server == nil {
		_ = client.Close()
		return
	}
	p.conns = append(p.conns, client, server)
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		_, _ = client.Close(), server.Close()
	}
	go relay(server, client)
	go relay(rationed{p, client}, server)
}

// Aim cuts the connections, and passes new ones to target. With none, it closes them.
func (p *Proxy) Aim(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.target, p.conns = target, nil
}

// CutAfter cuts one connection, once the server has sent n more bytes.
func (p *Proxy) CutAfter(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left = n
}

type rationed struct {
	proxy  *Proxy
	client io.Writer
}

func (r rationed) Write(data []byte) (int, error) {
	p := r.proxy
	p.mu.Lock()
	left := p.left
	p.left = max(left-len(data), 0)
	p.mu.Unlock()
	if left == 0 || left > len(data) {
		return r.client.Write(data)
	}
	n, _ := r.client.Write(data[:left])
	return n, io.ErrClosedPipe
}
