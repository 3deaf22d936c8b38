package commands

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/compat/remote"
)

var _ = register(Spec{Name: "migrate", Arity: -6, Keys: keyFunc(migrateKeys).reportedAt(3), Flags: Write, ACL: aclKeyspace | aclDangerous,
	Summary: "Move or copy keys to another server.",
	Differences: "Commands on other keys go on meanwhile, unless it runs in a MULTI or script, or a command that runs alone is waiting for it. " +
		"A key of over 512 KB goes to Cairn in pieces, whatever its size, and appears there at once. " +
		"In a cluster it waits for both sides' replicas. The target may be Redis from 7.2 on, or Valkey, if it has what the values use.",
	RunIn: migrate})

type migrateOptions struct {
	copy, replace  bool
	user, password []byte
	first, last    int // the positions of the keys
}

func parseMigrateOptions(args Args) (migrateOptions, error) {
	o := migrateOptions{first: 3, last: 3}
	for i := 6; i < len(args); i++ {
		switch more := len(args) - 1 - i; {
		case args.Is(i, "copy"):
			o.copy = true
		case args.Is(i, "replace"):
			o.replace = true
		case args.Is(i, "auth") && more >= 1:
			o.password, i = args[i+1], i+1
		case args.Is(i, "auth2") && more >= 2:
			o.user, o.password, i = args[i+1], args[i+2], i+2
		case !args.Is(i, "keys"):
			return o, errSyntax
		case len(args[3]) > 0:
			return o, Error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")
		default:
			o.first, o.last = i+1, len(args)-1
			return o, nil
		}
	}
	return o, nil
}

func migrateKeys(args Args, positions []int) []int {
	o, _ := parseMigrateOptions(args) // The handler reports the error.
	for i := o.first; i <= o.last; i++ {
		positions = append(positions, i)
	}
	return positions
}

func migrate(s *Session, args Args, out *Reply) error {
	o, err := parseMigrateOptions(args)
	if err != nil {
		return err
	}
	timeoutMs, err := args.Int(5)
	db, dbErr := args.Int(4)
	if err = cmp.Or(err, dbErr); err != nil {
		return err
	}
	tx := s.tx
	if tx.Replaying() {
		return Error("ERR MIGRATE cannot be replayed")
	}
	names := slices.DeleteFunc(slices.Clone(args[o.first:o.last+1]), func(name []byte) bool { return !tx.Key(name).Exists() })
	if len(names) == 0 {
		out.Status("NOKEY")
		return nil
	}
	target, err := o.target(s, args[1], args[2], timeoutMs)
	if err != nil {
		return err
	}

	job := migration.Job{Target: target, DB: db, Keys: names, Replace: o.replace, Cancel: s.server.ShuttingDown()}
	if side := s.server.cluster; side != nil {
		side.guardJob(s, &job)
	}
	stored, err := s.server.migrations.Send(tx, job)
	if !o.copy && len(stored) > 0 {
		if refusal := s.mayWriteNow(); refusal != nil {
			job.Unsure()
			return refusal
		}
		s.deleteMigrated(stored, target.Timeout)
	}
	if refusal, ok := errors.AsType[remote.ReplyError](err); ok {
		return Error("ERR Target instance replied with error: " + string(refusal))
	} else if failure, ok := errors.AsType[*migration.IOError](err); ok {
		s.server.Log.Debug("MIGRATE failed", "target", target.Addr, "error", failure.Err)
		return migrateIOError(failure.Step)
	}
	out.OK()
	return err
}

func (s *Session) deleteMigrated(names Args, timeout time.Duration) {
	tx := s.tx
	newArgsBuilder().word("DEL").add(names...).journal(tx)
	for _, name := range names {
		tx.Key(name).Delete()
	}
	s.finishReport(true) // These keys are gone, even if others make it an error.
	if s.server.cluster == nil || tx.InBatch() {
		return
	}
	tx.Commit()
	tx.Wait(func() {
		if !s.server.awaitShard(tx.LastOffset(), timeout) {
			s.server.Log.Warn("the replicas have not confirmed in time that keys have migrated, so a failover could bring those back")
		}
	})
}

func migrateIOError(step migration.Step) Error {
	return "IOERR error or timeout " + [...]Error{
		migration.Connecting: "connecting to the client", migration.Writing: "writing to target instance", migration.Reading: "reading to target instance",
	}[step]
}

func (o *migrateOptions) target(s *Session, host, port []byte, timeoutMs int64) (target remote.Options, err error) {
	// A slash would make it a Unix socket, and no host this one.
	number, ok := num.ParseInt(port)
	if !ok || len(host) == 0 || bytes.ContainsRune(host, '/') {
		return target, migrateIOError(migration.Connecting)
	}
	if timeoutMs <= 0 {
		timeoutMs = 1000
	}
	target = remote.Options{
		Addr: net.JoinHostPort(string(host), strconv.FormatInt(number, 10)), User: string(o.user), Password: string(o.password),
		Timeout: time.Duration(min(timeoutMs, math.MaxInt32)) * time.Millisecond, From: s.settings.Values().SourceAddr,
	}
	if conf := s.settings.Values(); conf.TLSCluster {
		if target.TLS, err = conf.ClientTLS(); err != nil {
			return target, Error("ERR " + err.Error())
		}
	}
	return target, nil
}
