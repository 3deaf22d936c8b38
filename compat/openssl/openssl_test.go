package openssl

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

	"github.com/cairndb/cairn/compat/openssl/certtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEncryptedKeys(t *testing.T) {
	id, password := certtest.NewAuthority(t), []byte("open sesame")
	modern, err := pkcs8.MarshalPrivateKey(id.PrivateKey, password, nil)
	check(t, err)
	plain, err := x509.MarshalPKCS8PrivateKey(id.PrivateKey)
	check(t, err)
	legacy, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", plain, password, x509.PEMCipherAES256) //nolint:staticcheck // It makes the old form.
	check(t, err)
	for _, block := range []*pem.Block{{Type: "ENCRYPTED PRIVATE KEY", Bytes: modern}, legacy} {
		saved := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
		check(t, os.WriteFile(id.KeyFile, []byte(saved), 0o600))
		_, err = KeyPair(id.CertFile, id.KeyFile, string(password))
		check(t, err)
		for _, wrong := range []string{"", "hunter2"} {
			if _, err = KeyPair(id.CertFile, id.KeyFile, wrong); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s with %q: %v", block.Type, wrong, err)
			}
		}
	}
}

func TestOnlyHashedNamesAreTrusted(t *testing.T) {
	hashed, stray, dir := certtest.NewAuthority(t), certtest.NewAuthority(t), t.TempDir()
	check(t, os.Symlink(stray.CertFile, filepath.Join(dir, "stray.pem")))
	if _, err := Authorities("", dir); !strings.Contains(fmt.Sprint(err), "openssl rehash") {
		t.Errorf("with no hashed name: %v", err)
	}
	check(t, os.Symlink(hashed.CertFile, filepath.Join(dir, "0a1b2c3d.0")))
	pool, err := Authorities("", dir)
	check(t, err)
	var client tls.Config
	TrustAnyName(&client, pool)
	for ca, want := range map[*certtest.Identity]bool{hashed: true, stray: false} {
		err := client.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{ca.Issue(t, "peer").Leaf}})
		if (err == nil) != want {
			t.Errorf("trusted should be %v: %v", want, err)
		}
	}
}

func TestVersions(t *testing.T) {
	for list, want := range map[string]string{
		"": "303 304", "tlsv1.3": "304 304", "TLSv1.2  TLSv1.1": "302 303", "TLSv1 TLSv1.2 TLSv1.3": "303 304", "SSLv3": "0 0",
	} {
		least, most, err := Versions(list)
		if got := fmt.Sprintf("%x %x", least, most); got != want || (err != nil) != (most == 0) {
			t.Errorf("%q: %s, error %v", list, got, err)
		}
	}
}

var cipherLists = map[string]int{
	"DEFAULT:!MEDIUM": 10, "HIGH:!aNULL:!SHA1:@STRENGTH": 6, "ECDHE+AESGCM": 4, "ECDHE-RSA-AES256-GCM-SHA384:DHE-RSA-AES256-GCM-SHA384": 1,
	"ALL:-AES:AES256": 6, "!AES:ALL": 2, "DEFAULT@SECLEVEL=2": 10, "+AES": 0, "RC4": 0,
}

func TestCiphers(t *testing.T) {
	for list, want := range cipherLists {
		if got, err := Ciphers(list); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %x, error %v", list, got, err)
		}
	}
}

func FuzzCiphers(f *testing.F) {
	for list := range cipherLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		allowed, _ := Ciphers(list + ":!CHACHA20")
		if slices.Contains(allowed, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256) {
			t.Errorf("%q allows what is ruled out", list)
		}
	})
}

func TestTrustHost(t *testing.T) {
	ca := certtest.NewAuthority(t)
	pool, err := Authorities(ca.CertFile, "")
	check(t, err)
	listing, foreign := ca.Issue(t, "db").Leaf, certtest.NewAuthority(t).Issue(t, "db").Leaf
	bare := *listing
	bare.IPAddresses = nil
	for i, c := range []struct {
		cert      *x509.Certificate
		host, sni string
		trusted   bool
	}{
		{listing, "127.0.0.1", "", true}, {listing, "localhost", "", false}, {listing, "localhost", "127.0.0.1", true}, {listing, "127.0.0.1", "db", false},
		{&bare, "localhost", "", true}, {&bare, "localhost", "DB", true}, {&bare, "localhost", "other", false}, {foreign, "127.0.0.1", "", false},
	} {
		client := tls.Config{ServerName: c.sni}
		TrustHost(&client, pool, c.host)
		if err := client.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{c.cert}}); (err == nil) != c.trusted {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
