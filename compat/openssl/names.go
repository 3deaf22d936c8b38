package openssl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var versions = map[string]uint16{"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// Versions returns the range that a list such as "TLSv1.2 TLSv1.3" allows. An empty list gives those two.
func Versions(list string) (least, most uint16, _ error) {
	var named []uint16
	for _, name := range strings.Fields(list) {
		version, known := versions[strings.ToLower(name)]
		if !known {
			return 0, 0, fmt.Errorf("%q is not TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", name)
		}
		named = append(named, version)
	}
	if named == nil {
		return tls.VersionTLS12, tls.VersionTLS13, nil
	}
	// A range has no gaps, so it ends at the first one below the newest version.
	most = slices.Max(named)
	for least = most; slices.Contains(named, least-1); {
		least--
	}
	return least, most, nil
}

const (
	anySuite = " ALL DEFAULT HIGH ECDHE EECDH kECDHE kEECDH ECDH "
	byRSA    = anySuite + "aRSA "
	byECDSA  = anySuite + "aECDSA ECDSA "
)

// suites are those that crypto/tls deems secure, each with every word that picks it in a cipher list.
var suites = map[uint16]string{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256:       byECDSA + "ECDHE-ECDSA-AES128-GCM-SHA256 AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384:       byECDSA + "ECDHE-ECDSA-AES256-GCM-SHA384 AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256: byECDSA + "ECDHE-ECDSA-CHACHA20-POLY1305 CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA:          byECDSA + "ECDHE-ECDSA-AES128-SHA AES AES128 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA:          byECDSA + "ECDHE-ECDSA-AES256-SHA AES AES256 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256:         byRSA + "ECDHE-RSA-AES128-GCM-SHA256 AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384:         byRSA + "ECDHE-RSA-AES256-GCM-SHA384 AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256:   byRSA + "ECDHE-RSA-CHACHA20-POLY1305 CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA:            byRSA + "ECDHE-RSA-AES128-SHA AES AES128 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA:            byRSA + "ECDHE-RSA-AES256-SHA AES AES256 CBC SHA SHA1 TLSv1 TLSv1.0",
}

// Ciphers returns the suites that a cipher list such as "DEFAULT:!SHA1" allows, or nil for an empty list.
// As in OpenSSL, an unknown word picks nothing. The order is left to crypto/tls.
func Ciphers(list string) (allowed []uint16, _ error) {
	if list == "" {
		return nil, nil
	}
	rules := strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(":,; ", c) })
	for id, words := range suites {
		if allows(rules, strings.Fields(words)) {
			allowed = append(allowed, id)
		}
	}
	if allowed == nil {
		return nil, errors.New("it allows none of Cairn's, which are ECDHE with AES-GCM, ChaCha20 or AES-CBC-SHA")
	}
	slices.Sort(allowed)
	return allowed, nil
}

func allows(rules, words []string) (allowed bool) {
	for _, rule := range rules {
		wanted, _, _ := strings.Cut(strings.TrimLeft(rule, "!-+"), "@")
		if slices.ContainsFunc(strings.Split(wanted, "+"), func(word string) bool { return !slices.Contains(words, word) }) {
			continue
		}
		switch rule[0] {
		case '!':
			return false
		case '-':
			allowed = false
		case '+': // It only changes the order.
		default:
			allowed = true
		}
	}
	return allowed
}
