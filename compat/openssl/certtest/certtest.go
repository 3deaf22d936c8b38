// Package certtest makes certificates for tests and benchmarks.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity is a certificate for 127.0.0.1 and its key, with the files that hold them.
type Identity struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewAuthority returns a certificate that signs itself.
func NewAuthority(t testing.TB) *Identity { return (*Identity)(nil).Issue(t, "authority") }

// Issue returns a new certificate with this common name, for servers and clients alike.
func (ca *Identity) Issue(t testing.TB, name string) *Identity {
	t.Helper()
	id, err := ca.IssueInto(t.TempDir(), name)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// IssueInto is Issue with its files in dir. With a nil ca, the certificate signs itself.
func (ca *Identity) IssueInto(dir, name string) (*Identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: ca == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.Certificate
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)

	id := &Identity{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	err = errors.Join(certErr, keyErr,
		os.WriteFile(id.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(id.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	if err == nil {
		id.Certificate, err = tls.LoadX509KeyPair(id.CertFile, id.KeyFile)
	}
	return id, err
}

// Client returns the configuration of a client that trusts the authority, and presents own unless that is nil.
func (ca *Identity) Client(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(ca.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

// ServerArgs returns the settings with which Cairn or Redis presents a new certificate of the authority's, and trusts its others.
func (ca *Identity) ServerArgs(t testing.TB) []string {
	own := ca.Issue(t, "server")
	return []string{"--tls-cert-file", own.CertFile, "--tls-key-file", own.KeyFile, "--tls-ca-cert-file", ca.CertFile}
}
