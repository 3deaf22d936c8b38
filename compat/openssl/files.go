// Package openssl gives crypto/tls what Redis's tls-* settings give OpenSSL:
// keys, authorities, lists of ciphers and names of versions.
package openssl

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// KeyPair reads a certificate chain and its private key, which may be encrypted.
func KeyPair(certFile, keyFile, password string) (tls.Certificate, error) {
	cert, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	if key, err = decrypt(key, []byte(password)); err != nil {
		return tls.Certificate{}, fmt.Errorf("cannot decrypt %s; is its passphrase right? %w", keyFile, err)
	}
	return tls.X509KeyPair(cert, key)
}

// decrypt returns the first encrypted key in the clear, or the file as it is if it has none.
func decrypt(file, password []byte) (_ []byte, err error) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		var der []byte
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY":
			der, err = decryptPKCS8(block.Bytes, password)
		case x509.IsEncryptedPEMBlock(block): //nolint:staticcheck // OpenSSL before 3.0 writes keys this way.
			der, err = x509.DecryptPEMBlock(block, password) //nolint:staticcheck // As above.
		default:
			continue
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
	}
	return file, nil
}

func decryptPKCS8(der, password []byte) (_ []byte, err error) {
	if len(password) == 0 {
		return nil, errors.New("none is given")
	}
	defer func() {
		if recover() != nil { // The library trusts the lengths in the file.
			err = errors.New("the key is damaged")
		}
	}()
	key, err := pkcs8.ParsePKCS8PrivateKey(der, password)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}

// hashedName is how OpenSSL finds an authority in a folder. It trusts no other file there.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.[0-9]+$`)

// Authorities reads the certificates in a file and in a folder. Either may be "".
func Authorities(file, dir string) (*x509.CertPool, error) {
	var paths []string
	if file != "" {
		paths = append(paths, file)
	}
	if dir != "" {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if _, err := os.Stat(path); err == nil && hashedName.MatchString(entry.Name()) { // A link may have outlived its file.
				paths = append(paths, path)
			}
		}
	}
	if paths == nil {
		return nil, fmt.Errorf("%s holds no certificate under a hashed name; run openssl rehash on it", dir)
	}
	pool := x509.NewCertPool()
	for _, path := range paths {
		data, err := readPEM(path)
		if err != nil {
			return nil, err
		}
		if !pool.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", path)
		}
	}
	return pool, nil
}

// TrustAnyName has a client accept every server that the authorities have signed, whatever
// name its certificate has. Redis does that, since its servers know each other by address.
func TrustAnyName(client *tls.Config, authorities *x509.CertPool) {
	client.InsecureSkipVerify = true // VerifyConnection takes its place.
	client.VerifyConnection = func(state tls.ConnectionState) error {
		opts := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(opts)
		return err
	}
}

// TrustHost is TrustAnyName for a tool that connects to host. A certificate that lists hosts must list that one, or the
// client's ServerName if it has one. Those that Redis's instructions make list none, and then only a ServerName must
// match their common name.
func TrustHost(client *tls.Config, authorities *x509.CertPool, host string) {
	TrustAnyName(client, authorities)
	isSigned, asked := client.VerifyConnection, client.ServerName
	client.VerifyConnection = func(state tls.ConnectionState) error {
		err := isSigned(state)
		switch cert := state.PeerCertificates[0]; {
		case err != nil:
		case len(cert.DNSNames)+len(cert.IPAddresses) > 0:
			err = cert.VerifyHostname(cmp.Or(asked, host))
		case asked != "" && !strings.EqualFold(asked, cert.Subject.CommonName):
			err = fmt.Errorf("the certificate is for %q, not %q", cert.Subject.CommonName, asked)
		}
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}
