package backup

import (
	"context"
	"io"

	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// Verdict is what Verify found.
type Verdict struct {
	OK             bool     `json:"ok"`
	Backups        int      `json:"backups"`
	Bytes          int64    `json:"bytes"` // that were read
	Problems       []string `json:"problems"`
	DamagedBackups []string `json:"damaged_backups"` // that cannot be restored
	NoCatalog      bool     `json:"-"`               // so nothing else could be read
}

// Verify reads all that a repository's catalog covers, and compares its checksums.
// The error is for a check that could not be made.
func Verify(ctx context.Context, path string, out io.Writer) (Verdict, error) {
	v := verifier{ctx: ctx, repo: repository(path), tables: map[string]error{}}
	v.Problems, v.DamagedBackups = []string{}, []string{}
	c, unlock, err := v.repo.read(ctx)
	if _, damaged := err.(*DamageError); damaged {
		v.note(err)
		v.NoCatalog = true
		return v.Verdict, nil
	} else if err != nil {
		return v.Verdict, err
	}
	defer unlock()
	// A start that was interrupted may not have come as far as the spare.
	if _, err = v.repo.loadFile(spareFile); len(c.Backups) > 0 {
		v.note(err)
	}

	total := int64(0)
	for _, ch := range c.Chains {
		total += ch.TableBytes + ch.End.Offset - ch.Start
	}
	v.bar = progress.Start(out, "verifying", progress.Bytes, total)
	defer v.bar.Finish()
	soundUntil := map[int]int64{}
	for _, ch := range c.Chains {
		soundUntil[ch.Number] = v.chain(ch)
		if ctx.Err() != nil {
			return v.Verdict, context.Cause(ctx)
		}
	}
	for _, p := range c.Backups {
		if p.Offset > soundUntil[p.Chain] {
			v.DamagedBackups = append(v.DamagedBackups, p.Name)
		}
	}
	v.OK, v.Backups = len(v.Problems) == 0, len(c.Backups)
	return v.Verdict, nil
}

type verifier struct {
	Verdict
	ctx    context.Context
	repo   repository
	bar    *progress.Bar
	tables map[string]error // by sum, since bases share files
}

func (v *verifier) note(err error) {
	if err != nil {
		v.Problems = append(v.Problems, err.Error())
	}
}

// chain returns the offset up to which a chain can be restored, or -1.
func (v *verifier) chain(c *chain) int64 {
	baseSound, soundUntil := v.base(c), c.Start
	v.note(v.repo.readJournal(v.ctx, c, c.End.Offset, func(p kv.Piece) error {
		soundUntil = p.Offset + int64(len(p.Data))
		v.bar.Add(int64(len(p.Data)))
		return nil
	}))
	if v.Bytes += c.JournalBytes; !baseSound {
		return -1
	}
	return soundUntil
}

func (v *verifier) base(c *chain) (sound bool) {
	b, err := v.repo.loadBase(c)
	if v.note(err); err != nil {
		return false
	}
	sound = true
	for _, t := range b.Tables {
		err, read := v.tables[t.Sum]
		if read {
			v.bar.Add(t.Size)
		} else {
			err = v.repo.readTable(v.ctx, t, v.bar)
			v.tables[t.Sum], v.Bytes = err, v.Bytes+t.Size
			v.note(err)
		}
		sound = sound && err == nil
	}
	return sound
}
