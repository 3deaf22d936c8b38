package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
)

// serveSecurely returns a server whose connect presents a certificate for the user "app".
func serveSecurely(t *testing.T, args ...string) (testServer, *certtest.Identity) {
	ca := certtest.NewAuthority(t)
	s := serveOn(t, tlsListener{listenLocally(t)}, slices.Concat([]string{"--tls-port", "1"}, ca.ServerArgs(t), args)...)
	s.tls = ca.Client(ca.Issue(t, "app"))
	return s, ca
}

// onEachTransport runs a test without TLS and with it.
func onEachTransport(t *testing.T, args string, test func(testServer)) {
	t.Run("plain", func(t *testing.T) { test(serve(t, strings.Fields(args)...)) })
	t.Run("tls", func(t *testing.T) {
		s, _ := serveSecurely(t, strings.Fields(args)...)
		test(s)
	})
}

func (s testServer) secure(client *resptest.Client) {
	if s.tls != nil {
		client.Conn = tls.Client(client.Conn, s.tls)
		client.Reader = bufio.NewReader(client.Conn)
	}
}

// admits reports whether a client with this configuration is served.
func (s testServer) admits(config *tls.Config) bool {
	s.tls = config
	reply, err := s.connect().Do("PING")
	return err == nil && reply.Text == "PONG"
}

func TestClientCertificates(t *testing.T) {
	s, ca := serveSecurely(t)
	admin, stranger := s.connect(), ca.Client(certtest.NewAuthority(t).Issue(t, "app"))
	for mode, want := range map[string][]bool{"yes": {true, false, false, false}, "optional": {true, true, false, false}, "no": {true, true, true, false}} {
		s.play(admin, "CONFIG SET tls-auth-clients "+mode, "OK")
		if got := []bool{s.admits(s.tls), s.admits(ca.Client(nil)), s.admits(stranger), s.admits(nil)}; !slices.Equal(got, want) {
			t.Errorf("%s admits known, bare, strange and plain clients: %v", mode, got)
		}
	}
	old := s.tls.Clone()
	old.MaxVersion, old.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
	for _, c := range []struct {
		settings string
		want     bool
	}{{"tls-ciphers AES256", false}, {"tls-ciphers AESGCM", true}, {"tls-protocols TLSv1.3", false}} {
		if s.play(admin, "CONFIG SET "+c.settings, "OK"); s.admits(old) != c.want {
			t.Errorf("after %s, admitted should be %v", c.settings, c.want)
		}
	}
}

func TestCertificateNamesTheUser(t *testing.T) {
	s, ca := serveSecurely(t, "--tls-auth-clients-user", "CN", "--requirepass", "secret", "--user", "app", "on", "+@all")
	s.play(s.connect(), "ACL WHOAMI", "app")
	if s.admits(ca.Client(ca.Issue(t, "nobody"))) {
		t.Error("a certificate for no user needs no password")
	}
}

func TestCertificatesAreReloaded(t *testing.T) {
	s, ca := serveSecurely(t)
	admin, renewed := s.connect(), ca.Issue(t, "renewed")
	presented := func() string {
		client := s.connect()
		s.do(client, "PING")
		return client.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	if got := s.do(admin, "CONFIG", "SET", "tls-cert-file", renewed.CertFile); !strings.Contains(got, "Unable to update TLS") || presented() != "server" {
		t.Errorf("with the old key: %s", got)
	}
	if got := s.do(admin, "CONFIG", "SET", "tls-cert-file", renewed.CertFile, "tls-key-file", renewed.KeyFile); got != "OK" || presented() != "renewed" {
		t.Errorf("with both: %s", got)
	}
	next := ca.Issue(t, "next")
	s.check(os.Rename(next.CertFile, renewed.CertFile))
	s.check(os.Rename(next.KeyFile, renewed.KeyFile))
	if got := s.do(admin, "CONFIG", "SET", "tls-cert-file", renewed.CertFile); got != "OK" || presented() != "next" {
		t.Errorf("under the same names: %s", got)
	}
}

func TestGoRedisOverTLS(t *testing.T) {
	s, _ := serveSecurely(t)
	ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: s.addr, TLSConfig: s.tls, ReadTimeout: hangTimeout})
	defer func() { s.check(client.Close()) }()
	long := strings.Repeat("0123456789", 1<<18)
	if s.check(client.Set(ctx, "long", long, 0).Err()); client.Get(ctx, "long").Val() != long {
		t.Error("the long value came back changed")
	}
	subscription := client.Subscribe(ctx, "news")
	_, err := subscription.ReceiveTimeout(ctx, hangTimeout)
	s.check(err)
	s.check(client.Publish(ctx, "news", "hello").Err())
	message, err := subscription.ReceiveMessage(ctx)
	if s.check(err); message.Payload != "hello" {
		t.Errorf("got %v", message)
	}

	admin, blocked, leaver := s.connect(), s.connect(), s.connect()
	s.post(leaver, "BLPOP list 0")
	s.await(admin, "blocked_clients:1\r", "INFO", "clients")
	s.check(leaver.Close())
	s.await(admin, "blocked_clients:0\r", "INFO", "clients")
	s.post(blocked, "BLMOVE list other LEFT LEFT 0")
	s.await(admin, "blocked_clients:1\r", "INFO", "clients")
	s.post(blocked, "QUIT")
	s.do(admin, "RPUSH", "list", "x")
	if got := s.untilClosed(blocked); got != "$1\r\nx\r\n+OK\r\n" {
		t.Errorf("the blocked client got %q", got)
	}
}

func TestSilentHandshakeCountsAndHoldsUpNothing(t *testing.T) {
	s, _ := serveSecurely(t, "--maxclients", "2")
	admin := s.connect()
	s.do(admin, "PING")
	silent, err := net.DialTimeout("tcp", s.addr, time.Minute)
	s.check(err)
	s.await(admin, "connected_clients:2\r", "INFO", "clients")
	if got := s.untilClosed(s.connect()); got != "-ERR max number of clients reached\r\n" {
		t.Errorf("the third client got %q", got)
	}
	s.stop()
	s.check(silent.Close())
}
