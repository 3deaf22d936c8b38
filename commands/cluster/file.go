package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// FileName is the file in the data folder that holds the node's id and its last map.
const FileName = "cairn-cluster"

type savedFile struct {
	Name   string            `json:"name"`
	Node   string            `json:"node"`
	Head   head              `json:"head"`
	Shards map[string]*shard `json:"shards"`
}

func decodeFile(data []byte) (file savedFile, st *state, err error) {
	if err := json.Unmarshal(data, &file); err != nil {
		return file, nil, err
	}
	st = &state{head: file.Head, shards: file.Shards}
	if err := st.check(); err != nil {
		return file, nil, err
	}
	if st.shardOf(file.Node) == nil {
		return file, nil, errors.New("it does not list its own node")
	}
	return file, st, nil
}

// readFile returns the node and map that dir holds, or a new node that is alone.
func readFile(dir, name string) (node string, st *state, err error) {
	path := filepath.Join(dir, FileName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		d := newDraft(&state{}, newID())
		d.addAlone(member{ID: d.self})
		return d.self, &d.state, nil
	} else if err != nil {
		return "", nil, err
	}
	file, st, err := decodeFile(data)
	if err != nil {
		return "", nil, fmt.Errorf("cannot use %s: %w; deleting it makes this a new node, which keeps its keys", path, err)
	}
	if cmp.Or(file.Name, name) == name {
		return file.Node, st, nil
	}
	// Under another name it would find no map, and put its own back as if etcd had lost it.
	own := st.shardOf(file.Node)
	if st.hasPeers(own) {
		return "", nil, fmt.Errorf("this node belongs to the cluster %q, but cluster-name is %q; correct that, or delete %s to make this a new node, which keeps its keys",
			file.Name, name, path)
	}
	return file.Node, &state{shards: map[string]*shard{own.ID: own}}, nil
}

// identify names a folder by its inode and the running kernel. Its path and the host's name would not do, since
// containers and cloned machines share them. Only Linux has a boot id.
func identify(dir, machine string) (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); err != nil {
		return "", &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%s:%d:%d", cmp.Or(string(bytes.TrimSpace(boot)), machine), stat.Dev, stat.Ino), nil
}

func writeFile(dir, name, node string, st *state) error {
	data, err := json.Marshal(savedFile{Name: name, Node: node, Head: st.head, Shards: st.shards})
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
