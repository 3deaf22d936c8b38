package commands

import (
	"fmt"

	"github.com/cairndb/cairn/commands/acl"
)

const handshakeFlags = NoScript | Loading | Stale | Fast | NoAuth | AllowBusy

var (
	_ = register(Spec{Name: "ping", Arity: -1, Flags: Fast | keyless, ACL: aclConnection,
		Summary: "Answer PONG, or the given message.", Session: ping})
	_ = register(Spec{Name: "echo", Arity: 2, Flags: Loading | Stale | Fast | keyless, ACL: aclConnection,
		Summary: "Answer with the given message.", Session: echo})
	_ = register(Spec{Name: "auth", Arity: -2, Flags: handshakeFlags, ACL: aclConnection,
		Summary: "Log in, as `default` or as another user.", Session: auth})
	_ = register(Spec{Name: "hello", Arity: -1, Flags: handshakeFlags, ACL: aclConnection,
		Summary: "Choose the protocol version, and describe the server.", Differences: "The list of modules is empty.", Session: hello})
	_ = register(Spec{Name: "quit", Arity: -1, Flags: handshakeFlags | unqueued, ACL: aclConnection,
		Summary: "Close the connection.", Session: quit})
	_ = register(Spec{Name: "reset", Arity: 1, Flags: handshakeFlags | unqueued, ACL: aclConnection,
		Summary: "Return the connection to the state in which it began.", Session: resetCommand})
)

func ping(s *Session, args Args, out *Reply) error {
	if len(args) <= 2 && s.inSubscribeMode() {
		pingSubscribed(args, out)
		return nil
	}
	switch len(args) {
	case 1:
		out.Status("PONG")
		return nil
	case 2:
		return s.echoBulk(args[1])
	}
	return errArity("ping")
}

func echo(s *Session, args Args, _ *Reply) error { return s.echoBulk(args[1]) }

func auth(s *Session, args Args, out *Reply) error {
	user := []byte(acl.DefaultName)
	switch {
	case len(args) > 3:
		return errSyntax
	case len(args) == 3:
		user = args[1]
	case s.server.access.users.Default.Rules().NoPass():
		return Error("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	if err := s.authenticate(user, args[len(args)-1]); err != nil {
		return err
	}
	out.OK()
	return nil
}

func hello(s *Session, args Args, out *Reply) error {
	protocol := int64(out.Protocol())
	if len(args) > 1 {
		var err error
		if protocol, err = args.Int(1); err != nil {
			return Error("ERR Protocol version is not an integer or out of range")
		}
		if protocol != 2 && protocol != 3 {
			return Error("NOPROTO unsupported protocol version")
		}
	}
	var userAt, nameAt int
	for i := 2; i < len(args); {
		switch {
		case args.Is(i, "auth") && i+2 < len(args):
			userAt, i = i+1, i+3
		case args.Is(i, "setname") && i+1 < len(args):
			nameAt, i = i+1, i+2
			if !isClientLabel(args[nameAt]) {
				return errClientName
			}
		default:
			return Error(fmt.Sprintf("ERR Syntax error in HELLO option '%s'", wholeExcerpt(args[i])))
		}
	}
	if userAt > 0 {
		if err := s.authenticate(args[userAt], args[userAt+1]); err != nil {
			return err
		}
	}
	if s.needsAuth() {
		return Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	if nameAt > 0 {
		s.setName(string(args[nameAt]))
	}

	s.setProtocol(int(protocol))
	out.Map(7)
	writeTextField(out, "server", "redis")
	writeTextField(out, "version", RedisVersion)
	writeIntField(out, "proto", protocol)
	writeIntField(out, "id", s.id)
	writeTextField(out, "mode", s.server.modeName())
	writeTextField(out, "role", s.server.roleName())
	out.BulkString("modules")
	out.Array(0)
	return nil
}

func (s *Session) setProtocol(version int) {
	s.out.SetProtocol(version)
	s.retune(func() { s.resp3.Store(version == 3) })
}

func writeTextField(out *Reply, name, value string) {
	out.BulkString(name)
	out.BulkString(value)
}

func writeIntField(out *Reply, name string, value int64) {
	out.BulkString(name)
	out.Int(value)
}

func quit(s *Session, _ Args, out *Reply) error {
	s.closing = true
	out.OK()
	return nil
}

func resetCommand(s *Session, _ Args, out *Reply) error {
	s.release()
	s.tx.Select(0)
	s.setName("")
	s.logOut()
	s.setProtocol(2)
	out.Status("RESET")
	return nil
}
