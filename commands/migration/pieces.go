package migration

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
)

// RefusalOfPieces starts the error of a target that wants a key whole.
const RefusalOfPieces = "NOPIECES"

const (
	// maxWholeBytes is half of the least proto-max-bulk-len. No argument of a piece is longer.
	maxWholeBytes = 512 << 10
	pieceBytes    = 256 << 10
	// The target works on some pieces while the next are read.
	maxUnansweredPieces = 4
	// piecesPerWait keeps the target's replicas close enough to confirm the last piece within the timeout.
	piecesPerWait = 64
)

var errWantsWhole = errors.New("the target takes no pieces")

func isBig(key kv.Key) bool {
	return key.Size() > maxWholeBytes || key.Kind() == kv.KindString && kv.String{Key: key}.Len() > maxWholeBytes
}

// lacks reports whether a reply says that the target will not run one of Cairn's own commands.
func lacks(reply error) bool {
	refusal, ok := errors.AsType[remote.ReplyError](reply)
	return ok && (strings.HasPrefix(string(refusal), "ERR unknown command") || refusal.Code() == "NOPERM" || refusal.Code() == RefusalOfPieces)
}

// sendPieces sends a key with RESTORE-PIECE. It returns errWantsWhole, the target's refusal, or what ends the job.
func (t *transfer) sendPieces(name []byte) error {
	var replace [][]byte
	if t.Replace {
		replace = append(replace, []byte("REPLACE"))
	}
	request := func(step string, rest ...[]byte) {
		t.buf = remote.AppendCommand(t.buf, append([][]byte{[]byte("RESTORE-PIECE"), name, []byte(step)}, rest...)...)
	}
	request("BEGIN", replace...)
	if err := t.ask(1); lacks(err) {
		return errWantsWhole
	} else if err != nil {
		return err
	}

	key, sent, unanswered := t.tx.Key(name), 0, 0
	err := dataset.WritePieces(key, pieceBytes, func(piece []byte) error {
		request("ADD", slices.AppendSeq([][]byte{strconv.AppendInt(nil, int64(sent), 10)}, slices.Chunk(piece, maxWholeBytes))...)
		sent, unanswered = sent+1, unanswered+1
		if !t.InCluster || sent%piecesPerWait != 0 {
			due := max(unanswered-maxUnansweredPieces, 0)
			unanswered -= due
			return t.ask(due)
		}
		due := unanswered
		unanswered = 0
		if err := t.ask(due); err != nil {
			return err
		}
		t.requestWait()
		return confirmation(t.ask(1))
	})
	if err == nil {
		err = t.ask(unanswered)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errCutShort, err) // The target drops the pieces when the connection ends.
	}
	request("COMMIT", append([][]byte{[]byte(t.ttl(key))}, replace...)...)
	return t.ask(1)
}

// ask sends what is buffered, and reads so many replies unless one is a failure.
func (t *transfer) ask(replies int) error {
	err := t.flush()
	if err == nil && replies > 0 {
		t.tx.Wait(func() {
			for ; replies > 0 && err == nil; replies-- {
				err = t.link.awaitOK()
			}
		})
	}
	return err
}
