package pmi

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
)

// Client is a process's connection to a PMI server. The server speaks only when asked, so between calls the
// connection is free for another client.
type Client struct {
	conn       io.Writer
	lines      *bufio.Scanner
	rank, size int
	store      string
	round      int
}

// Connect greets the server.
func Connect(conn io.ReadWriter, rank, size int) (*Client, error) {
	c := &Client{conn: conn, lines: Lines(conn), rank: rank, size: size}
	if _, err := c.ask("response_to_init", "init pmi_version=1 pmi_subversion=1"); err != nil {
		return nil, err
	}
	reply, err := c.ask("my_kvsname", "get_my_kvsname")
	c.store = reply["kvsname"]
	return c, err
}

// Rank is the process's number.
func (c *Client) Rank() int { return c.rank }

// Size is the number of processes.
func (c *Client) Size() int { return c.size }

func (c *Client) ask(expected, request string) (Command, error) {
	name, _, _ := strings.Cut(request, " ")
	if _, err := io.WriteString(c.conn, "cmd="+request+"\n"); err != nil {
		return nil, fmt.Errorf("cannot send PMI's %s to the launcher: %w", name, err)
	}
	if !c.lines.Scan() {
		return nil, fmt.Errorf("the launcher did not answer PMI's %s: %w", name, cmp.Or(c.lines.Err(), io.EOF))
	}
	reply, err := Parse(c.lines.Text())
	if err != nil || reply["cmd"] != expected || cmp.Or(reply["rc"], "0") != "0" {
		return nil, fmt.Errorf("the launcher answered PMI's %s with %.100q", name, c.lines.Text())
	}
	return reply, nil
}

// Share offers a value, waits for all processes to do so, and returns a way to read theirs.
func (c *Client) Share(value []byte) (of func(rank int) ([]byte, error), err error) {
	c.round++
	key := fmt.Sprintf("kvsname=%s key=goshmem-%d-", c.store, c.round)
	// The x keeps a value from being empty, which servers take for a missing one.
	if _, err := c.ask("put_result", fmt.Sprintf("put %s%d value=x%x", key, c.rank, value)); err != nil {
		return nil, err
	}
	_, err = c.ask("barrier_out", "barrier_in")
	return func(rank int) ([]byte, error) {
		reply, err := c.ask("get_result", fmt.Sprintf("get %s%d", key, rank))
		if err != nil {
			return nil, err
		}
		return hex.DecodeString(strings.TrimPrefix(reply["value"], "x"))
	}, err
}

// Finalize says that the process will exit on purpose. No client can use the connection afterwards.
func (c *Client) Finalize() {
	_, _ = c.ask("finalize_ack", "finalize") // a launcher that has gone need not be told
}

// Abort asks the server to end the job.
func Abort(conn io.Writer, status int) {
	fmt.Fprintf(conn, "cmd=abort exitcode=%d\n", status)
}
