package kv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

// bulkJob is what the goroutines of a Builder share: a folder of temporary files, and the first error.
type bulkJob struct {
	store   *Store
	dir     string
	ctx     context.Context
	fail    context.CancelCauseFunc
	names   atomic.Int64
	created atomic.Bool
	workers sync.WaitGroup
}

func (j *bulkJob) err() error { return context.Cause(j.ctx) }

// start runs work in the background. Its error ends the job.
func (j *bulkJob) start(group *sync.WaitGroup, work func() error) {
	group.Add(1)
	j.workers.Go(func() {
		defer group.Done()
		if err := work(); err != nil {
			j.fail(err)
		}
	})
}

func (j *bulkJob) path(name string) string { return j.store.opts.FS.PathJoin(j.dir, name) }

// ErrNoRoom ends the filling of a stage that has reached the reserve of the disk.
var ErrNoRoom = errors.New("the disk is full, down to the reserve that a server needs")

// create leaves the reserve alone, since a server may be running beside the job. A job of one file is too small to matter.
func (j *bulkJob) create(path string) (vfs.File, error) {
	if err := j.err(); err != nil {
		return nil, err
	}
	if j.created.Swap(true) && j.store.Room() == 0 {
		return nil, ErrNoRoom
	}
	return j.store.opts.FS.Create(path, vfs.WriteCategoryUnspecified)
}

// sortedRun is records in the order of their keys, in temporary files that are removed as they are
// read. A merge thus needs little more disk than its output. A file is a series of blocks:
//
//	length:4 | CRC-32C:4 | records
type sortedRun struct {
	id    int64
	files int
}

const (
	// runBlockBytes holds the longest row that there can be.
	runBlockBytes  = 80 << 10
	runBlockHeader = 8
)

func (r sortedRun) path(j *bulkJob, file int) string {
	return j.path(fmt.Sprintf("%d-%d.run", r.id, file))
}

type runWriter struct {
	job       *bulkJob
	run       sortedRun
	block     []byte
	file      vfs.File
	written   int // to that file
	fileBytes int
}

// writeRun makes a run of the records that fill gives.
func (j *bulkJob) writeRun(fileBytes int, fill func(add func(record []byte) error) error) (sortedRun, error) {
	w := runWriter{job: j, run: sortedRun{id: j.names.Add(1)}, block: make([]byte, runBlockHeader, runBlockBytes), fileBytes: fileBytes}
	err := fill(w.add)
	if err == nil {
		err = w.flush()
	}
	return w.run, errors.Join(err, w.closeFile())
}

func (w *runWriter) add(record []byte) error {
	if len(w.block)+len(record) > runBlockBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.block = append(w.block, record...)
	return nil
}

func (w *runWriter) flush() (err error) {
	records := w.block[runBlockHeader:]
	if w.file == nil {
		if w.file, err = w.job.create(w.run.path(w.job, w.run.files)); err != nil {
			return err
		}
		w.run.files++
	}
	binary.BigEndian.PutUint32(w.block, uint32(len(records)))
	binary.BigEndian.PutUint32(w.block[4:], codec.Checksum(0, records))
	if _, err := w.file.Write(w.block); err != nil {
		return err
	}
	if w.written, w.block = w.written+len(w.block), w.block[:runBlockHeader]; w.written >= w.fileBytes {
		return w.closeFile()
	}
	return nil
}

func (w *runWriter) closeFile() (err error) {
	if w.file != nil {
		err = w.file.Close()
	}
	w.file, w.written = nil, 0
	return err
}

// runReader stands on one record of a run. Past the last, record is nil.
type runReader struct {
	key, record []byte
	rest        []byte // of the block

	job   *bulkJob
	run   sortedRun
	block []byte
	file  vfs.File
	done  int // files
}

func (r *runReader) next() error {
	for len(r.rest) == 0 {
		if r.done == r.run.files {
			r.record = nil
			return nil
		}
		if err := r.readBlock(); err != nil {
			return err
		}
	}
	var end int
	r.key, _, end = codec.Record(r.rest, 0)
	r.record, r.rest = r.rest[:end], r.rest[end:]
	return nil
}

func (r *runReader) readBlock() (err error) {
	files := r.job.store.opts.FS
	if r.file == nil {
		if r.file, err = files.Open(r.run.path(r.job, r.done)); err != nil {
			return err
		}
	}
	if _, err = io.ReadFull(r.file, r.block[:runBlockHeader]); err == io.EOF {
		r.done++
		return errors.Join(r.close(), files.Remove(r.run.path(r.job, r.done-1)), r.job.err())
	} else if err != nil {
		return err
	}
	r.rest = r.block[runBlockHeader:min(runBlockHeader+int(binary.BigEndian.Uint32(r.block)), runBlockBytes)]
	if _, err = io.ReadFull(r.file, r.rest); err == nil && codec.Checksum(0, r.rest) != binary.BigEndian.Uint32(r.block[4:]) {
		return fmt.Errorf("the temporary file %s is not as it was written", r.run.path(r.job, r.done))
	}
	return err
}

func (r *runReader) close() (err error) {
	if r.file != nil {
		err, r.file = r.file.Close(), nil
	}
	return err
}

func (r *runReader) before(other *runReader) bool {
	return r.record != nil && (other.record == nil || bytes.Compare(r.key, other.key) < 0)
}

// merge visits the records of runs in order, and uses the runs up.
func (j *bulkJob) merge(runs []sortedRun, visit func(record []byte) error) (err error) {
	readers := make([]runReader, len(runs))
	defer func() {
		for i := range readers {
			_ = readers[i].close() // Only after a failure is one still open.
		}
	}()
	// A tournament, in which each match keeps its loser. Reader i enters at match (i + n) / 2.
	n := len(readers)
	losers, winners := make([]int, n), make([]int, 2*n)
	for i, run := range runs {
		readers[i], winners[n+i] = runReader{job: j, run: run, block: make([]byte, runBlockBytes)}, i
		if err := readers[i].next(); err != nil {
			return err
		}
	}
	for match := n - 1; match > 0; match-- {
		a, b := winners[2*match], winners[2*match+1]
		if readers[b].before(&readers[a]) {
			a, b = b, a
		}
		winners[match], losers[match] = a, b
	}
	for first := winners[1]; readers[first].record != nil; {
		if err := visit(readers[first].record); err != nil {
			return err
		}
		if err := readers[first].next(); err != nil {
			return err
		}
		for match := (first + n) / 2; match > 0; match /= 2 {
			if readers[losers[match]].before(&readers[first]) {
				losers[match], first = first, losers[match]
			}
		}
	}
	return nil
}
