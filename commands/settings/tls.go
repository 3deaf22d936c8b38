package settings

import "crypto/tls"

// ClientTLS returns how to make a TLS connection to another server, with the
// certificates that are loaded now. Without any, that fails.
func (v *Values) ClientTLS() (*tls.Config, error) {
	return nil, sentenceError("TLS is not configured")
}
