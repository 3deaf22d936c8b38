package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cairndb/cairn/compat/openssl"
	"github.com/cairndb/cairn/compat/remote"
)

const keyPasswordVariable = "CAIRN_KEY_PASSWORD"

// connectFlags are the flags of a command that reads from a running server.
func connectFlags() []cli.Flag {
	const category = "Connection:"
	return []cli.Flag{
		&cli.StringFlag{Category: category, Name: "from", Usage: "read from the server at `HOST:PORT`, or at the path of a Unix socket"},
		&cli.StringFlag{Category: category, Name: "user", Usage: "log in as the ACL user `NAME`", EnvVars: []string{"CAIRN_USER"}},
		&cli.StringFlag{Category: category, Name: "password", Aliases: []string{"a", "pass"}, Usage: "log in with `PASSWORD`; the environment keeps it out of ps", EnvVars: []string{"CAIRN_PASSWORD", "REDISCLI_AUTH"}},
		&cli.BoolFlag{Category: category, Name: "tls", Usage: "connect with TLS, which --cacert, --cert and --sni also turn on", DisableDefaultText: true},
		&cli.StringFlag{Category: category, Name: "cacert", Usage: "trust the authorities in `FILE` instead of the system's"},
		&cli.StringFlag{Category: category, Name: "cert", Usage: "present the client certificate in `FILE`"},
		&cli.StringFlag{Category: category, Name: "key", Usage: "read the certificate's private key from `FILE`, and any passphrase from $" + keyPasswordVariable},
		&cli.StringFlag{Category: category, Name: "sni", Usage: "expect `NAME` in the server's certificate instead of the host of --from"},
		&cli.DurationFlag{Category: category, Name: "timeout", Value: time.Minute, Usage: "give up on a server that is silent for `DURATION`"},
	}
}

// connectOptions reads connectFlags. Pass the errors of the job through explainRemoteError.
func connectOptions(c *cli.Context) (remote.Options, error) {
	opts := remote.Options{Addr: c.String("from"), User: c.String("user"), Password: c.String("password"), Timeout: c.Duration("timeout")}
	if strings.Contains(opts.Addr, "://") {
		// The URL is not shown, since it may hold a password.
		return opts, &cliError{errors.New("--from does not take a URL"), "pass --from HOST:PORT, with --user, --password and --tls as needed"}
	}
	host, _, err := net.SplitHostPort(opts.Addr)
	if err != nil && !strings.Contains(opts.Addr, "/") {
		return opts, &cliError{fmt.Errorf("--from %q is not HOST:PORT", opts.Addr), "pass an address such as 127.0.0.1:6379, [::1]:6379 or ./cairn.sock"}
	}
	if !c.Bool("tls") && c.String("cacert")+c.String("cert")+c.String("key")+c.String("sni") == "" {
		return opts, nil
	}
	opts.TLS = &tls.Config{ServerName: c.String("sni")}
	if path := c.String("cacert"); path != "" {
		authorities, err := openssl.Authorities(path, "")
		if err != nil {
			return opts, &cliError{err, "pass --cacert a PEM file with the authority that signed the server's certificate"}
		}
		openssl.TrustHost(opts.TLS, authorities, host)
	}
	if cert, key := c.String("cert"), c.String("key"); cert != "" || key != "" {
		pair, err := openssl.KeyPair(cmp.Or(cert, key), cmp.Or(key, cert), os.Getenv(keyPasswordVariable))
		if err != nil {
			return opts, &cliError{fmt.Errorf("cannot load the client certificate: %w", err),
				"pass --cert and --key a PEM certificate and its private key, and set " + keyPasswordVariable + " if that is encrypted"}
		}
		// It is sent whichever authorities the server lists.
		opts.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return opts, nil
}

// explainRemoteError adds the fix to the usual failures of a connection.
func explainRemoteError(err error) error {
	reply, _ := errors.AsType[remote.ReplyError](err)
	op, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case reply.Code() == "NOAUTH", reply.Code() == "WRONGPASS":
		return &cliError{err, "pass the right --password or set CAIRN_PASSWORD, and --user for an ACL user"}
	case reply.Code() == "NOPERM":
		return &cliError{err, "allow the command that is named above with ACL SETUSER, or pass a different --user"}
	case reply.Code() == "LOADING":
		return &cliError{err, "try again when the server has loaded its data"}
	case untrusted:
		return &cliError{err, "pass the server's authority with --cacert, and the name in its certificate with --sni"}
	case plain:
		return &cliError{err, "pass the server's tls-port, or leave out --tls"}
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return &cliError{err, "the server hung up: see its log, and pass --tls if that is its tls-port"}
	case op != nil && op.Op == "remote error":
		return &cliError{err, "pass a --cert and --key that the server trusts"}
	case op != nil && op.Op == "dial":
		return &cliError{err, "start the server, or pass a different --from"}
	}
	return err
}
