package feed

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/saver"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

var errNewID = errors.New("the stream took a new id meanwhile")

// sendDataset makes a full sync. It returns the follower of what comes after, unless the replica wants
// none, and whether the replica must acknowledge before it is sent any of that.
func (f *Feed) sendDataset(out *bufio.Writer) (follower *kv.Follower, needsAck bool, err error) {
	quiet := f.keepAlive()
	defer quiet()
	if !f.request.RDBOnly {
		var held *kv.Follower
		if held, err = f.store.HoldJournal(); err != nil {
			return nil, false, err
		}
		defer held.Close()
		defer f.endWith(held.Context())()
	}
	follow := func(origin kv.Origin) error {
		if !f.request.RDBOnly {
			if follower, err = f.store.Follow(origin.ID, origin.Offset); err != nil {
				return err
			} else if follower.ID != origin.ID {
				return errNewID
			}
		}
		f.start.Store(origin.Offset)
		if f.request.OldSync {
			return nil
		}
		quiet()
		defer func() { quiet = f.keepAlive() }()
		_, err := fmt.Fprintf(socket{f}, "+FULLRESYNC %s %d\r\n", origin.ID, origin.Offset)
		return err
	}
	payload := &payload{out: out, quiet: func() { quiet() }}
	defer payload.quiet()
	if f.request.TakesTables && !f.request.RDBOnly {
		err = f.sendTables(payload, follow)
	} else {
		needsAck, err = f.sendRDB(payload, follow)
	}
	if err != nil && !payload.begun {
		payload.quiet()
		_, _ = fmt.Fprintf(out, "-ERR cannot send the dataset: %q\r\n", err.Error()) // Flush reports an error.
	}
	if err = cmp.Or(err, out.Flush()); err != nil && follower != nil {
		follower.Close()
		follower = nil
	}
	return follower, needsAck && !f.request.OldSync, err
}

// keepAlive sends the newlines that tell a replica to go on waiting, until quiet is called.
func (f *Feed) keepAlive() (quiet func()) {
	stop := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Second):
				if _, err := (socket{f}).Write([]byte("\n")); err != nil {
					f.cancel(err)
				}
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})
}

// payload puts its header ahead of the first bytes, however long those take to come.
type payload struct {
	out    *bufio.Writer
	quiet  func()
	header string
	begun  bool
}

func (p *payload) Write(data []byte) (int, error) {
	if !p.begun {
		p.quiet()
		p.begun = true
		_, _ = p.out.WriteString("$" + p.header + "\r\n") // The next write reports an error.
	}
	return p.out.Write(data)
}

func (f *Feed) sendTables(out *payload, follow func(kv.Origin) error) error {
	shipment, err := f.store.Ship(f.ctx)
	if err != nil {
		return err
	}
	defer shipment.Close()
	defer f.endWith(shipment.Context())()
	if err := follow(shipment.Origin); err != nil {
		return err
	}
	out.header = "CAIRN"
	return ship.Write(out, shipment)
}

func (f *Feed) sendRDB(out *payload, follow func(kv.Origin) error) (marked bool, err error) {
	snapshot, err := f.store.Snapshot(f.ctx)
	if err != nil {
		return false, err
	}
	defer snapshot.Close()
	stop := f.endWith(snapshot.Context())
	defer stop()
	if err := follow(snapshot.Origin); err != nil {
		return false, err
	}
	conf := f.settings.Values()
	write := func(to io.Writer) error {
		_, err := dataset.Write(snapshot.Context(), to, snapshot, f.rdbOptions(snapshot.Origin, conf.RDBCompression))
		return err
	}
	if !f.request.TakesEOF || !conf.Primary.Diskless {
		return false, f.sendThroughFile(out, write)
	}
	var random [20]byte
	_, _ = rand.Read(random[:]) // It never fails.
	mark := hex.EncodeToString(random[:])
	out.header = "EOF:" + mark
	if err := write(out); err != nil {
		return false, err
	}
	select {
	case <-f.acks: // One that was sent to keep the link alive.
	default:
	}
	_, err = io.WriteString(out, mark)
	return true, err
}

func (f *Feed) rdbOptions(origin kv.Origin, compress bool) dataset.WriteOptions {
	opts := dataset.WriteOptions{Compress: compress && !f.request.Uncompressed, KeepLapsed: !f.request.RDBOnly}
	if !f.request.RDBOnly {
		opts.Aux = []dataset.Aux{
			{Name: "repl-stream-db", Value: strconv.Itoa(origin.Selected)},
			{Name: "repl-id", Value: origin.ID},
			{Name: "repl-offset", Value: strconv.FormatInt(origin.Offset, 10)},
		}
	}
	if f.request.NoKeys {
		opts.Filter.DBs = []int{-1}
	}
	// Valkey loads field deadlines only in its own version, which lacks some of what a stream can hold.
	if f.request.Valkey >= 9 && !f.request.Cairn {
		opts.Version = rdb.Valkey
	}
	return opts
}

// sendThroughFile is for a replica that must be told the length first.
func (f *Feed) sendThroughFile(out *payload, write func(io.Writer) error) (err error) {
	file, err := os.CreateTemp(f.store.Folder().Dir(), "cairn-sync-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if err := write(&saver.GuardedFile{File: file, Room: f.store.Room}); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	out.header = strconv.FormatInt(size, 10)
	_, err = io.Copy(out, io.NewSectionReader(file, 0, size))
	return err
}
