package settings

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/cairndb/cairn/compat/openssl"
)

// TLS is the tls-* settings, and what was loaded by them.
type TLS struct {
	Port          int64
	UserFrom      CertificateField
	ReloadSeconds int64

	own, asClient      keyFiles
	caFile, caDir      string
	clientAuth         tls.ClientAuthType
	protocols, ciphers string
	sessionCaching     bool

	server, client *tls.Config // nil while nothing uses TLS
}

type keyFiles struct{ cert, key, password string }

// CertificateField is the part of a client's certificate that names its user.
type CertificateField uint8

// The kinds of CertificateField.
const (
	NoField CertificateField = iota
	CommonName
	URI
)

var _ = add("TLS",
	Setting{
		Name: "tls-port", Default: "0", Change: AtStart, repeatable: true,
		value: integer(0, math.MaxUint16, func(v *Values) *int64 { return &v.TLS.Port }),
		Doc:   "The port for [TLS](security.md#tls), on the addresses of `bind`, or 0 for none. `port 0` leaves only this one.",
	},
	Setting{
		Name: "tls-cert-file", value: text(func(v *Values) *string { return &v.TLS.own.cert }),
		Doc: "The server's certificate in PEM, followed by any intermediates. CONFIG SET of any `tls-*` setting reads all the files again, for new connections.",
	},
	Setting{
		Name: "tls-key-file", value: text(func(v *Values) *string { return &v.TLS.own.key }),
		Doc: "Its private key, in PEM.",
	},
	Setting{
		Name: "tls-key-file-pass", Secret: true, value: text(func(v *Values) *string { return &v.TLS.own.password }),
		Doc: "That key's passphrase, if it is encrypted.",
	},
	Setting{
		Name: "tls-client-cert-file", value: text(func(v *Values) *string { return &v.TLS.asClient.cert }),
		Doc: "The certificate to present to a primary, or to the target of MIGRATE. Empty means the server's.",
	},
	Setting{
		Name: "tls-client-key-file", value: text(func(v *Values) *string { return &v.TLS.asClient.key }),
		Doc: "Its private key.",
	},
	Setting{
		Name: "tls-client-key-file-pass", Secret: true, value: text(func(v *Values) *string { return &v.TLS.asClient.password }),
		Doc: "That key's passphrase.",
	},
	Setting{
		Name: "tls-ca-cert-file", value: text(func(v *Values) *string { return &v.TLS.caFile }),
		Doc: "The authorities, in PEM, that must have signed the certificates of clients and of other servers.",
	},
	Setting{
		Name: "tls-ca-cert-dir", value: text(func(v *Values) *string { return &v.TLS.caDir }),
		Doc: "A folder with more of them, under the names that `openssl rehash` gives.",
	},
	Setting{
		Name: "tls-auth-clients", Default: "yes",
		value: choice(func(v *Values) *tls.ClientAuthType { return &v.TLS.clientAuth },
			[]option[tls.ClientAuthType]{{"no", tls.NoClientCert}, {"yes", tls.RequireAndVerifyClientCert}, {"optional", tls.VerifyClientCertIfGiven}}),
		Doc: "Whether clients need a certificate: `yes`, `no`, or `optional` to check those that have one.",
	},
	Setting{
		Name: "tls-auth-clients-user", Default: "off",
		value: choice(func(v *Values) *CertificateField { return &v.TLS.UserFrom }, []option[CertificateField]{{"CN", CommonName}, {"URI", URI}, {"off", NoField}}),
		Doc:   "Log a client in as the user that its certificate names: in its `CN`, or in its first `URI`. `off` means never.",
	},
	Setting{
		Name: "tls-protocols", value: text(func(v *Values) *string { return &v.TLS.protocols }),
		Doc: "The versions to allow, as in `\"TLSv1.2 TLSv1.3\"`. Empty means those two.",
	},
	Setting{
		Name: "tls-ciphers", value: text(func(v *Values) *string { return &v.TLS.ciphers }),
		Doc: "The ciphers to allow up to TLS 1.2, as an OpenSSL cipher list. It picks from ECDHE with AES-GCM, ChaCha20 or AES-CBC-SHA. Empty means all of those.",
	},
	Setting{
		Name: "tls-session-caching", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.TLS.sessionCaching }),
		Doc:   "Let clients resume sessions, by tickets.",
	},
	Setting{
		Name: "tls-auto-reload-interval", Default: "0",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.TLS.ReloadSeconds }),
		Doc:   "As in Valkey, the seconds after which to read the files again, or 0 for never.",
	},
	Setting{
		Name: "tls-cluster", Default: "no",
		value: yesNo(func(v *Values) *bool { return &v.TLSCluster }),
		Doc:   "Whether MIGRATE, and the links between a cluster's nodes, connect with TLS.",
	},
)

// ServerTLS returns how to accept a connection on tls-port.
func (v *Values) ServerTLS() *tls.Config { return v.TLS.server }

// ClientTLS returns how to make a TLS connection to another server, with the certificates that are loaded now.
func (v *Values) ClientTLS() (*tls.Config, error) {
	if v.TLS.client == nil {
		return nil, errors.New("TLS is not configured")
	}
	return v.TLS.client, nil
}

// ReloadTLS reads the certificates again. If that fails, the old ones stay in use.
func (r *Registry) ReloadTLS() (err error) {
	r.setMu.Lock()
	defer r.setMu.Unlock()
	r.Update(func(v *Values) { err = v.loadTLS() })
	return err
}

func isTLS(pair Pair) bool { return strings.HasPrefix(strings.ToLower(pair.Name), "tls-") }

// loadTLS reads the files that the settings name, if anything uses TLS. After an error v is as it was.
func (v *Values) loadTLS() error {
	t := &v.TLS
	if t.Port == 0 && !v.TLSCluster && !v.Replica.TLS {
		t.server, t.client = nil, nil
		return nil
	}
	server := &tls.Config{SessionTicketsDisabled: !t.sessionCaching}
	var err error
	if server.MinVersion, server.MaxVersion, err = openssl.Versions(t.protocols); err != nil {
		return fmt.Errorf("tls-protocols: %w", err)
	}
	if server.CipherSuites, err = openssl.Ciphers(t.ciphers); err != nil {
		return fmt.Errorf("tls-ciphers: %w", err)
	}
	if server.Certificates, err = v.loadKey("tls", t.own, t.Port != 0); err != nil {
		return err
	}

	client := server.Clone()
	if t.asClient.cert+t.asClient.key != "" {
		if client.Certificates, err = v.loadKey("tls-client", t.asClient, true); err != nil {
			return err
		}
	}
	if own := client.Certificates; own != nil {
		// It is sent whichever authorities the peer lists.
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0], nil }
	}

	server.ClientAuth = t.clientAuth
	if t.caFile+t.caDir != "" {
		if server.ClientCAs, err = openssl.Authorities(v.Path(t.caFile), v.Path(t.caDir)); err != nil {
			return fmt.Errorf("tls-ca-cert-file or tls-ca-cert-dir: %w", err)
		}
		openssl.TrustAnyName(client, server.ClientCAs)
	} else if t.Port != 0 && t.clientAuth != tls.NoClientCert {
		return errors.New("tls-auth-clients needs tls-ca-cert-file or tls-ca-cert-dir, to check clients against; give one, or set it to no")
	}
	t.server, t.client = server, client
	return nil
}

func (v *Values) loadKey(prefix string, files keyFiles, needed bool) ([]tls.Certificate, error) {
	switch {
	case files.cert+files.key == "" && !needed:
		return nil, nil
	case files.cert == "" || files.key == "":
		return nil, fmt.Errorf("TLS needs both %[1]s-cert-file and %[1]s-key-file", prefix)
	}
	pair, err := openssl.KeyPair(v.Path(files.cert), v.Path(files.key), files.password)
	if err != nil {
		return nil, fmt.Errorf("%[1]s-cert-file and %[1]s-key-file: %[2]w", prefix, err)
	}
	return []tls.Certificate{pair}, nil
}
