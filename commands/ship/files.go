package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv"
)

// File is one of a shipment's files.
type File struct {
	Name string
	Size int64
}

// CreateFunc starts a copy of a file. Close follows, also if not all of it arrives.
type CreateFunc func(name string) (io.WriteCloser, error)

// label is the result of a whole shipment.
type label struct {
	Format int
	Origin kv.Origin
}

// Write writes all of a shipment's files, for [Read] at the other end.
func Write(w io.Writer, shipment *kv.Shipment) error {
	e := &encoder{w: w}
	err := sendFiles(e, shipment, filesOf(shipment))
	return cmp.Or(err, finish(e, label{shipment.Format, shipment.Origin}, err))
}

// Read puts the files that [Write] wrote into a stage, and returns where in the
// journal they were cut. It reads no byte past their end.
func Read(r io.Reader, stage *kv.Stage) (kv.Origin, error) {
	l, err := receiveFiles[label](&decoder{r: r}, stage.CreateTable)
	if err == nil && l.Format > codec.FormatVersion {
		err = &kv.FormatError{Found: l.Format, Supported: codec.FormatVersion}
	}
	return l.Origin, err
}

func filesOf(shipment *kv.Shipment) []File {
	files := make([]File, len(shipment.Files))
	for i, f := range shipment.Files {
		files[i] = File{f.Name, f.Size}
	}
	return files
}

func sendFiles(e *encoder, shipment *kv.Shipment, files []File) error {
	buf := make([]byte, chunkBytes)
	for _, file := range files {
		if err := putJSON(e, kindFile, file); err != nil {
			return err
		}
		if err := readFile(shipment, file, buf, func(chunk []byte) error { return e.put(kindData, chunk) }); err != nil {
			return err
		}
	}
	return nil
}

// readFile hands a file to visit, in chunks that it reads into buf.
func readFile(shipment *kv.Shipment, file File, buf []byte, visit func(chunk []byte) error) (err error) {
	in, err := shipment.Open(file.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	for left := file.Size; left > 0; left -= int64(len(buf)) {
		if err := context.Cause(shipment.Context()); err != nil {
			return err
		}
		buf = buf[:min(left, int64(len(buf)))]
		if _, err := io.ReadFull(in, buf); err != nil {
			return fmt.Errorf("reading %s: %w", file.Name, err)
		}
		if err := visit(buf); err != nil {
			return err
		}
	}
	return nil
}

func writeTo(w io.Writer) func(chunk []byte) error {
	return func(chunk []byte) error {
		_, err := w.Write(chunk)
		return err
	}
}

// receiveFiles reads a stream of files, and returns its result.
func receiveFiles[T any](d *decoder, create CreateFunc) (T, error) {
	var out io.WriteCloser
	var left int64
	result, err := readStream[T](d, func(kind byte, payload []byte) error {
		switch {
		case kind == kindFile && out == nil:
			file, err := decodeJSON[File](payload)
			if err != nil {
				return err
			}
			created, err := create(file.Name)
			if err != nil {
				return err
			}
			out, left = created, file.Size
		case kind == kindData && out != nil && int64(len(payload)) <= left:
			if _, err := out.Write(payload); err != nil {
				return err
			}
			left -= int64(len(payload))
		default:
			return ErrGarbled
		}
		if left != 0 {
			return nil
		}
		whole := out
		out = nil
		return whole.Close()
	})
	if out != nil {
		_ = out.Close() // The file is of no use, and the error below says why.
		err = cmp.Or(err, ErrGarbled)
	}
	return result, err
}
