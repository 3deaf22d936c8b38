package resptest

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/remote"
)

// Doer runs commands on some server. An error reply is a Value; the error is
// for a server that could not answer.
type Doer interface {
	Do(args ...string) (Value, error)
}

// AppendCommand appends a command in RESP to dst.
func AppendCommand[T string | []byte](dst []byte, args ...T) []byte {
	return remote.AppendCommand(dst, args...)
}

// Client is one connection. Conn and Reader are there for raw traffic.
type Client struct {
	Conn   net.Conn
	Reader *bufio.Reader
}

// Dial connects to a TCP address.
func Dial(addr string) (*Client, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &Client{Conn: conn, Reader: bufio.NewReaderSize(conn, 64<<10)}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.Conn.Close() }

// Do sends one command and reads its reply.
func (c *Client) Do(args ...string) (Value, error) {
	replies, err := c.Pipeline([][]string{args})
	if err != nil {
		return Value{}, err
	}
	return replies[0], nil
}

// Pipeline sends all the commands, then reads their replies. With an error it
// returns the replies that did arrive.
func (c *Client) Pipeline(commands [][]string) ([]Value, error) {
	var request []byte
	for _, args := range commands {
		request = AppendCommand(request, args...)
	}
	if _, err := c.Conn.Write(request); err != nil {
		return nil, err
	}
	replies := make([]Value, 0, len(commands))
	for range commands {
		reply, err := Read(c.Reader)
		if err != nil {
			return replies, err
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

// maxPages is where Walk decides that a cursor will never come back to 0.
const maxPages = 1 << 20

// CursorIndex returns where the cursor stands among the arguments of SCAN,
// HSCAN, SSCAN or ZSCAN, and 0 for any other command.
func CursorIndex(args []string) int {
	at := 0
	switch strings.ToLower(args[0]) {
	case "scan":
		at = 1
	case "hscan", "sscan", "zscan":
		at = 2
	}
	if at >= len(args) {
		return 0
	}
	return at
}

// Walk sends a command of the SCAN family and follows its cursor to the end.
// The reply is the last page, holding the elements of all the pages.
func Walk(server Doer, args ...string) (Value, error) {
	args = slices.Clone(args)
	var all []Value
	for range maxPages {
		page, err := server.Do(args...)
		if err != nil || CursorIndex(args) == 0 || len(page.Items) != 2 {
			return page, err
		}
		all = append(all, page.Items[1].Items...)
		if page.Items[0].Text == "0" {
			page.Items[1].Items = all
			return page, nil
		}
		args[CursorIndex(args)] = page.Items[0].Text
	}
	return Value{}, fmt.Errorf("%s did not end in %d pages", args[0], maxPages)
}
