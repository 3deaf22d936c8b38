// Package backup keeps backups of a store in a folder, the repository, and restores them.
//
// A repository holds chains. A chain is a base, which is the store's table files
// at one cut, and the journal from that cut on. A backup is a named point of a chain.
//
//	catalog                    the chains, how far each goes, and the backups
//	catalog.spare              the same as of the last backup or prune
//	tables/SHA256              a file of one or more bases
//	chains/N/base.json         the files of chain N's base
//	chains/N/OFFSET.journal    its journal, from OFFSET up to the next such file
//	locks/
//
// Invariant: bytes count only once the catalog covers them, and it is replaced in
// one step after they are synced. Nothing that it covers is ever rewritten. So a
// run that is interrupted leaves only unused bytes, and readers need not wait for writers.
package backup

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/cairndb/cairn/commands/ship"
)

// formatVersion names the layout described above.
const formatVersion = 1

const (
	catalogFile = "catalog"
	spareFile   = "catalog.spare"
	tablesDir   = "tables"
	chainsDir   = "chains"
	locksDir    = "locks"
	baseFile    = "base.json"
	draftSuffix = ".new"
)

var (
	// ErrNotRepository reports a folder that holds something else, or nothing.
	ErrNotRepository = errors.New("not a backup repository")
	// ErrNewer reports a repository, or a store in it, that a newer release wrote.
	ErrNewer = errors.New("a newer release of Cairn wrote it")
)

// DamageError names a file of a repository that is missing, or is not what was written.
type DamageError struct{ Path, Cause string }

func (e *DamageError) Error() string { return e.Path + " " + e.Cause }

// InCatalog reports damage that no new backup mends.
func (e *DamageError) InCatalog() bool { return filepath.Base(e.Path) == catalogFile }

func badChecksum(path string) error {
	return &DamageError{path, "is damaged: its checksum does not match"}
}

// asDamage turns the error for a file that is not there into damage.
func asDamage(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &DamageError{path, "is missing"}
	}
	return err
}

// catalog is what a repository holds, oldest first.
type catalog struct {
	ID      string // names the repository to servers
	Chains  []*chain
	Backups []point
}

// chain can be restored to any moment from SinceMs to UntilMs.
type chain struct {
	Number           int
	BaseSum          string // of base.json
	SinceMs, UntilMs int64
	Start            int64 // the journal's offset at the base's cut
	End              ship.Position
	Selected         int // the database that the journal has selected at End
	Databases        int
	StoreBytes       int64 // the size of the tables at End
	TableBytes       int64 // and in the base
	JournalBytes     int64 // as stored
	Flushes          []flush
}

// point is a backup.
type point struct {
	Name       string
	Chain      int
	Offset     int64
	TimeMs     int64
	NewBase    bool
	AddedBytes int64
}

// flush is a FLUSHALL, or a FLUSHDB of database DB, in the transaction that starts at Offset.
type flush struct {
	Offset, TimeMs int64
	All            bool
	DB             int
}

// last returns the only chain that may still grow, or nil.
func (c *catalog) last() *chain {
	if len(c.Chains) == 0 {
		return nil
	}
	return c.Chains[len(c.Chains)-1]
}

func (c *catalog) chain(number int) *chain {
	if i := slices.IndexFunc(c.Chains, func(ch *chain) bool { return ch.Number == number }); i >= 0 {
		return c.Chains[i]
	}
	return nil
}

func (c *catalog) backup(name string) (point, bool) {
	if i := slices.IndexFunc(c.Backups, func(p point) bool { return p.Name == name }); i >= 0 {
		return c.Backups[i], true
	}
	return point{}, false
}

// repository is the path of one.
type repository string

func (r repository) path(names ...string) string {
	return filepath.Join(append([]string{string(r)}, names...)...)
}

func (r repository) chainPath(c *chain, names ...string) string {
	return r.path(append([]string{chainsDir, fmt.Sprintf("%06d", c.Number)}, names...)...)
}

// prepare makes the folders of a repository, unless something else is in its place.
func (r repository) prepare() error {
	if _, err := r.load(); !errors.Is(err, ErrNotRepository) {
		return err
	}
	// These are left by a start that was interrupted, or that another process is making.
	ours := []string{tablesDir, chainsDir, locksDir, catalogFile, catalogFile + draftSuffix}
	if name, err := firstEntry(string(r), ours...); err != nil {
		return err
	} else if name != "" {
		return fmt.Errorf("%s is %w, and not empty: it holds %q", r, ErrNotRepository, name)
	}
	for _, dir := range []string{locksDir, tablesDir, chainsDir} {
		if err := os.MkdirAll(r.path(dir), 0o700); err != nil {
			return err
		}
	}
	_ = syncDir(filepath.Dir(r.path())) // A parent that cannot be opened was not made here.
	return nil
}

// firstEntry returns a name in dir other than the given ones, or "". The folder need not exist.
func firstEntry(dir string, ignored ...string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && !slices.Contains(ignored, name) {
			return name, nil
		}
	}
	return "", nil
}

// loadOrStart needs the writers' lock, in a prepared repository.
func (r repository) loadOrStart() (*catalog, error) {
	c, err := r.load()
	if !errors.Is(err, ErrNotRepository) {
		return c, err
	}
	c = &catalog{ID: rand.Text()}
	return c, r.save(c, catalogFile, spareFile)
}

func (r repository) load() (*catalog, error) {
	c, err := r.loadFile(catalogFile)
	damage, damaged := errors.AsType[*DamageError](err)
	if !damaged {
		return c, err
	}
	if _, spareErr := r.loadFile(spareFile); spareErr == nil {
		damage.Cause += "; copy " + spareFile + " over it to go back to the last named backup"
	} else if chain, _ := firstEntry(r.path(chainsDir)); chain == "" && !r.has(catalogFile) && !r.has(spareFile) {
		return nil, fmt.Errorf("%s is %w", r, ErrNotRepository)
	}
	return nil, damage
}

func (r repository) has(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

func (r repository) loadFile(name string) (*catalog, error) {
	data, err := os.ReadFile(r.path(name))
	if err != nil {
		return nil, asDamage(r.path(name), err)
	}
	return decodeCatalog(r.path(name), data)
}

// A catalog is this line, with the format and the SHA-256 of the rest, and then JSON.
var catalogHeader = regexp.MustCompile(`^cairn-backup ([1-9][0-9]{0,8}) ([0-9a-f]{64})\n`)

func decodeCatalog(path string, data []byte) (*catalog, error) {
	header := catalogHeader.FindSubmatch(data)
	if header == nil {
		return nil, &DamageError{path, "is damaged: it does not start as a catalog does"}
	}
	if version, _ := strconv.Atoi(string(header[1])); version > formatVersion {
		return nil, fmt.Errorf("%s has format version %d, and this release reads up to %d: %w", path, version, formatVersion, ErrNewer)
	}
	body, c := data[len(header[0]):], &catalog{}
	if sumOf(body) != string(header[2]) {
		return nil, badChecksum(path)
	}
	if json.Unmarshal(body, c) != nil || slices.Contains(c.Chains, nil) ||
		slices.ContainsFunc(c.Backups, func(p point) bool { return c.chain(p.Chain) == nil }) {
		return nil, &DamageError{path, "is damaged: it does not decode"}
	}
	return c, nil
}

func (r repository) save(c *catalog, names ...string) error {
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	data := slices.Concat(fmt.Appendf(nil, "cairn-backup %d %s\n", formatVersion, sumOf(body)), body)
	for _, name := range names {
		if err := writeFile(r.path(name), data); err != nil {
			return err
		}
	}
	return nil
}

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func createFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

// writeFile replaces a file in one durable step. The writers' lock keeps others from its draft.
func writeFile(path string, data []byte) error {
	file, err := createFile(path + draftSuffix)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(file.Name()) // The next write would replace it.
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Time is a moment by the server's clock, in Unix milliseconds.
type Time int64

// String is in UTC, and in a form that ParseTime reads back.
func (t Time) String() string {
	return time.UnixMilli(int64(t)).UTC().Format("2006-01-02T15:04:05.000Z")
}

// MarshalText makes a time a string in JSON.
func (t Time) MarshalText() ([]byte, error) { return []byte(t.String()), nil }
