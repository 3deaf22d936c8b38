package exporter

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

const bufferBytes = 1 << 20

// fromServer asks for the dataset as a replica does, which Redis and Valkey answer too.
func (o *Options) fromServer(ctx context.Context, out *output) (Summary, error) {
	conn, err := remote.Dial(ctx, o.From)
	if err != nil {
		return Summary{}, err
	}
	defer func() { _ = conn.Close() }()
	payload, size, isCairn, err := requestDataset(conn)
	if err != nil {
		return Summary{}, fmt.Errorf("%s did not send its dataset: %w", o.From.Addr, err)
	}
	bar := progress.Start(o.Log, "receiving", progress.Bytes, size)
	defer bar.Finish()
	payload = io.TeeReader(payload, bar)
	name := "the dataset of " + o.From.Addr
	// Cairn sends just what an export of everything would write.
	if isCairn && !o.AOF && o.Version == 0 && len(o.Filter.DBs) == 0 && !o.Filter.ByName() {
		summary, err := copyRDB(out, payload)
		if err != nil {
			err = fmt.Errorf("copying %s: %w", name, err)
		}
		return summary, err
	}

	dir, err := os.MkdirTemp(cmp.Or(o.TempDir, out.dir), ".cairn-export-")
	if err != nil {
		return Summary{}, fmt.Errorf("%w: %w", ErrTempDir, err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	folder, err := kv.LockFolder(dir)
	if err != nil {
		return Summary{}, err
	}
	defer func() { _ = folder.Close() }()
	load := loader.ToolOptions(o.Log)
	load.Filter, load.SkipUnsupported = o.Filter, o.SkipUnsupported
	load.Notice = func(message string) { bar.Printf("%s", message) }
	staged, err := loader.Load(ctx, folder, loader.Stream(name, payload, loader.RDB), load)
	if err != nil {
		return Summary{}, err
	}
	defer staged.Discard()
	_ = conn.Close()
	bar.Finish()
	summary, err := o.fromStore(ctx, out, staged.Store)
	summary.Skipped = staged.Skipped
	return summary, err
}

func requestDataset(conn *remote.Conn) (payload io.Reader, size int64, isCairn bool, err error) {
	// These only save work, so a server may refuse them.
	for _, args := range [][]string{{"INFO", "server"}, {"REPLCONF", "capa", "eof"}, {"REPLCONF", "rdb-only", "1"}} {
		reply, err := conn.Do(args...)
		if _, refused := errors.AsType[remote.ReplyError](err); err != nil && !refused {
			return nil, 0, false, err
		}
		isCairn = isCairn || strings.Contains(reply.Text, "\ncairn_version:")
	}
	if err = conn.Send("SYNC"); err == nil {
		payload, size, err = conn.ReceivePayload()
	}
	return payload, size, isCairn, err
}

// copyRDB copies an RDB, and verifies it on the way.
func copyRDB(out io.Writer, in io.Reader) (summary Summary, _ error) {
	r, err := rdb.NewReader(bufio.NewReaderSize(io.TeeReader(in, out), bufferBytes))
	for err == nil {
		var record *rdb.Record
		switch record, err = r.Next(); {
		case err == io.EOF:
			summary.Version, summary.Servers = r.Version(), r.Version().Servers()
			return summary, nil
		case err != nil:
		case record.Kind == rdb.KeyRecord:
			summary.Keys++
		case record.Kind == rdb.FunctionRecord:
			summary.Libraries++
		}
	}
	return summary, err
}
