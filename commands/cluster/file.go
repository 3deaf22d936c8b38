package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// FileName is the file in the data folder that holds the node's id and its last map.
const FileName = "cairn-cluster"

type savedFile struct {
	Node   string            `json:"node"`
	Head   head              `json:"head"`
	Shards map[string]*shard `json:"shards"`
}

func decodeFile(data []byte) (node string, st *state, err error) {
	var file savedFile
	if err := json.Unmarshal(data, &file); err != nil {
		return "", nil, err
	}
	st = &state{head: file.Head, shards: file.Shards}
	if err := st.check(); err != nil {
		return "", nil, err
	}
	if st.shardOf(file.Node) == nil {
		return "", nil, errors.New("it does not list its own node")
	}
	return file.Node, st, nil
}

// readFile returns the node and map that dir holds, or a new node that is alone.
func readFile(dir string) (node string, st *state, err error) {
	path := filepath.Join(dir, FileName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		d := newDraft(&state{}, newID())
		d.addAlone(member{ID: d.self})
		return d.self, &d.state, nil
	} else if err != nil {
		return "", nil, err
	}
	if node, st, err = decodeFile(data); err != nil {
		return "", nil, fmt.Errorf("cannot use %s: %w; deleting it makes this a new node, which keeps its keys", path, err)
	}
	return node, st, nil
}

func writeFile(dir, node string, st *state) error {
	data, err := json.Marshal(savedFile{Node: node, Head: st.head, Shards: st.shards})
	if err != nil {
		return err
	}
	err = renameio.WriteFile(filepath.Join(dir, FileName), append(data, '\n'), 0o600, renameio.WithTempDir(dir), renameio.IgnoreUmask())
	if err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
