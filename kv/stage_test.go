package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func putString(t *testing.T, tx *Tx, name, value string) {
	t.Helper()
	tx.Declare([]byte(name))
	err := tx.Run(Write, [][]byte{[]byte("SET"), []byte(name), []byte(value)}, func() error {
		tx.Key([]byte(name)).SetString([]byte(value), NoDeadline)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// contents reads database 0's strings from a snapshot.
func (h *harness) contents() map[string]string {
	h.t.Helper()
	sn, err := h.store.Snapshot(context.Background())
	h.must(err)
	defer sn.Close()
	return h.stringsOf(sn)
}

func (h *harness) stringsOf(sn *Snapshot) map[string]string {
	h.t.Helper()
	all := map[string]string{}
	h.must(sn.Each(0, nil, func(name []byte, k Key) error {
		s := String{k}
		for chunk := range s.Chunks(0, s.Len()) {
			all[string(name)] += string(chunk)
		}
		return nil
	}))
	return all
}

func (h *harness) expect(want map[string]string) {
	h.t.Helper()
	if got := h.contents(); !maps.Equal(got, want) {
		h.t.Fatalf("the store holds %.200v, want %.200v", got, want)
	}
}

func (h *harness) stage(values map[string]string, origin Origin) *Stage {
	h.t.Helper()
	st, err := h.store.Folder().NewStage()
	h.must(err)
	staged, err := st.Open(Options{TinyLayout: true})
	h.must(err)
	for name, value := range values {
		putString(h.t, staged.NewReplayTx(), name, value)
	}
	h.must(staged.Seal(origin))
	return st
}

var (
	oldData = map[string]string{"a": "old", "gone": strings.Repeat("x", 5000)}
	newData = map[string]string{"a": "new", "long": strings.Repeat("y", 7000)}
)

func newFilledHarness(t *testing.T) *harness {
	h := newHarness(t, Options{TinyLayout: true})
	for name, value := range oldData {
		putString(t, h.tx, name, value)
	}
	return h
}

func TestASnapshotStandsStill(t *testing.T) {
	h := newFilledHarness(t)
	sn, err := h.store.Snapshot(context.Background())
	h.must(err)
	defer sn.Close()
	putString(t, h.tx, "gone", "short")
	h.chill()
	if got := h.stringsOf(sn); !maps.Equal(got, oldData) {
		t.Fatalf("the snapshot holds %.200v", got)
	}
}

func TestAdoptReplacesEverythingAndEndsWhatReadsTheOldData(t *testing.T) {
	h := newFilledHarness(t)
	sn, err := h.store.Snapshot(context.Background())
	h.must(err)
	context.AfterFunc(sn.Context(), sn.Close)
	origin := Origin{ID: strings.Repeat("a", 40), Offset: 12345, Selected: 3}
	st := h.stage(newData, origin)
	h.store.BecomeReplica()
	h.must(h.store.NewTx(nil).Adopt(st, func() error { return nil }))
	h.must(st.Discard())
	if cause := context.Cause(sn.Context()); !errors.Is(cause, ErrReplaced) {
		t.Errorf("the snapshot ended with %v", cause)
	}
	for range 3 {
		h.expect(newData)
		if at := h.store.ResumePoint(); at != origin {
			t.Fatalf("the stream is at %v, want %v", at, origin)
		}
		h.must(h.store.Check())
		h.restart()
		h.store.BecomeReplica()
	}
}

func TestAPowerCutDuringAnInstallLeavesOneStoreWhole(t *testing.T) {
	h := newFilledHarness(t)
	h.restart()
	st := h.stage(newData, Origin{})
	var images []*vfs.MemFS
	st.folder = &Folder{dir: "data", fs: errorfs.Wrap(h.fs, errorfs.InjectorFunc(func(errorfs.Op) error {
		images = append(images, h.fs.CrashClone(vfs.CrashCloneCfg{}))
		return nil
	}))}
	h.store.Abandon()
	h.must(st.folder.Install(st))
	h.open()
	h.expect(newData)

	olds := 0
	for i, image := range images {
		h.reopenFrom(image)
		if got := h.contents(); maps.Equal(got, oldData) && olds == i {
			olds++
		} else if !maps.Equal(got, newData) {
			t.Fatalf("a cut at step %d left %.200v", i, got)
		}
	}
	if olds == 0 || olds == len(images) {
		t.Errorf("%d of %d cuts left the old data", olds, len(images))
	}
}

func TestAProvisionalStoreLeavesNoStoreBehind(t *testing.T) {
	files := vfs.NewMem()
	s, err := Open(Options{Dir: "data", FS: files, Provisional: true})
	if err == nil {
		err = s.Close()
	}
	if names, _ := files.List("data"); err != nil || len(names) > 0 {
		t.Fatalf("it left %v, %v", names, err)
	}
}

func TestAShipmentIsAStore(t *testing.T) {
	h := newFilledHarness(t)
	sh, err := h.store.Ship(context.Background())
	h.must(err)
	putString(t, h.tx, "later", "1")
	st, err := h.store.Folder().NewStage()
	h.must(err)
	for _, f := range sh.Files {
		from, err := sh.Open(f.Name)
		h.must(err)
		to, err := st.CreateTable(f.Name)
		h.must(err)
		_, err = io.Copy(to, from)
		h.must(errors.Join(err, from.Close(), to.Close()))
	}
	sh.Close()
	if _, err := st.CreateTable("../escape"); err == nil {
		t.Error("a table was created outside the stage")
	}
	staged, err := st.Open(Options{TinyLayout: true})
	h.must(err)
	h.must(staged.Seal(Origin{}))
	h.must(h.store.NewTx(nil).Adopt(st, func() error { return nil }))
	h.expect(oldData)
}

func (h *harness) follow(id string, from int64) ([]byte, error) {
	f, err := h.store.Follow(id, from)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	h.store.Settle()
	var stream []byte
	for f.Offset() < h.store.Offset() {
		piece, err := f.Next(context.Background())
		h.must(err)
		stream = append(stream, piece.Data...)
	}
	return stream, nil
}

func TestAFollowerGetsTheStreamFromAnyOffsetThatIsKept(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	id := h.store.Lineage().ID
	_, err := h.follow(id, 0)
	h.must(err)
	h.store.KeepJournal("away", 0, time.Hour)
	var want []byte
	for i := range 60 {
		value := strings.Repeat("v", 1+i*i)
		if i == 30 {
			value = strings.Repeat("w", 600<<10)
		}
		putString(t, h.tx, "k", value)
		want = fmt.Appendf(want, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n", len(value), value)
		if i%3 == 0 {
			h.store.Settle()
		}
		if i == 40 {
			h.restart()
			want = append(want, "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n"...)
		}
	}
	h.chill()
	lineage := h.store.Lineage()
	branched := lineage.Ancestors[0].Offset
	if lineage.ID == id || lineage.Ancestors[0].ID != id {
		t.Fatalf("after a restart the lineage of %s is %v", id, lineage)
	}
	for from := int64(0); from <= int64(len(want)); from += 1 + from/2 {
		if got, err := h.follow(lineage.ID, from); err != nil || !bytes.Equal(got, want[from:]) {
			t.Fatalf("from %d: %d bytes, %v", from, len(got), err)
		}
	}
	if _, err := h.follow(id, branched); err != nil {
		t.Errorf("following the old id from its end: %v", err)
	}
	if _, err := h.follow(id, branched+1); !errors.Is(err, ErrCannotContinue) {
		t.Errorf("following the old id past its end: %v", err)
	}
	h.nowMs.Add(2 * time.Hour.Milliseconds())
	h.store.trimJournal()
	if _, err := h.follow(id, 0); !errors.Is(err, ErrCannotContinue) {
		t.Errorf("following after the mark had lapsed: %v", err)
	}
}

func TestABranchNamesItsDatabaseBeforeItsFirstWrite(t *testing.T) {
	for name, branch := range map[string]func(*harness){
		"promotion": func(h *harness) { h.store.BecomeReplica(); h.must(h.store.Promote()) },
		"restarts":  func(h *harness) { h.restart(); h.restart() },
	} {
		h := newFilledHarness(t)
		at := h.store.ResumePoint()
		_, err := h.follow(at.ID, at.Offset)
		h.must(err)
		branch(h)
		putString(t, h.tx, "k", "1")
		putString(t, h.tx, "k", "2")
		stream, err := h.follow(at.ID, at.Offset)
		if !bytes.HasPrefix(stream, []byte("*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n")) || bytes.Count(stream, []byte("SELECT")) != 1 {
			t.Errorf("after %s the stream is %q, %v", name, stream, err)
		}
	}
}

func TestMarksThatAreMadeDuringAdoptLeaveTheNewID(t *testing.T) {
	h := newFilledHarness(t)
	h.store.BecomeReplica()
	ctx, stop := context.WithCancel(context.Background())
	var marking sync.WaitGroup
	defer marking.Wait()
	defer stop()
	marking.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			h.store.KeepJournal(fmt.Sprint(i), 0, time.Hour)
			runtime.Gosched()
		}
	})
	for i := range 5 {
		origin := Origin{ID: fmt.Sprintf("%040d", i)}
		h.must(h.store.NewTx(nil).Adopt(h.stage(newData, origin), func() error { return nil }))
		if at := h.store.ResumePoint(); at != origin {
			t.Fatalf("the stream is at %v, want %v", at, origin)
		}
	}
}

func TestAnOfflineStoreKeepsItsIDAndBacklog(t *testing.T) {
	h := newFilledHarness(t)
	id := h.store.Lineage().ID
	_, err := h.follow(id, h.store.Offset())
	h.must(err)
	h.store.BecomeReplica()
	h.opts.Offline = true
	for range 2 {
		h.restart()
		h.store.trimJournal()
		if _, err := h.follow(id, 0); err != nil || h.store.Lineage().ID != id {
			t.Fatalf("the lineage of %s is now %v; following it: %v", id, h.store.Lineage(), err)
		}
	}
}

func TestAFollowerWaitsForWrites(t *testing.T) {
	h := newHarness(t, Options{})
	f, err := h.store.Follow(h.store.Lineage().ID, 0)
	h.must(err)
	defer f.Close()
	got := make(chan string)
	go func() {
		piece, err := f.Next(context.Background())
		got <- fmt.Sprintf("%s%v", piece.Data, err)
	}()
	h.store.Announce([]byte("PING"))
	h.store.Settle()
	if text := <-got; text != "*1\r\n$4\r\nPING\r\n<nil>" {
		t.Errorf("got %q", text)
	}
}
