package pmi

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"goshmem/impl/bootstrap/control"
)

const (
	maxKey   = 64
	maxValue = 1024
)

const initResponse = "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n"

// AnswerGreeting serves a client's first request, which is always init, and no more.
func AnswerGreeting(conn io.ReadWriter) error {
	if !Lines(conn).Scan() {
		return io.EOF
	}
	_, err := io.WriteString(conn, initResponse)
	return err
}

// Server is a job's key-value store and barrier. It does no input or output itself.
type Server struct {
	// Reply sends a line to one process, or to control.Everyone.
	Reply func(rank int, line string)
	// Abort passes on a process's request to end the job.
	Abort func(rank, status int)

	name      string
	size      int
	programOf []int // by rank
	store     map[string]string
	waiting   map[int]bool
	left      map[int]bool
}

// NewServer serves a job whose ranks have these hosts and programs, each numbered from 0.
func NewServer(name string, hostOf, programOf []int) *Server {
	s := &Server{
		name: name, size: len(hostOf), programOf: programOf,
		store: map[string]string{}, waiting: map[int]bool{}, left: map[int]bool{},
	}
	if mapping := processMapping(hostOf); len(mapping) < maxValue {
		s.store["PMI_process_mapping"] = mapping
	}
	return s
}

// processMapping tells MPICH who shares a host, in blocks of (first host, hosts, ranks on each).
func processMapping(hostOf []int) string {
	type block struct{ first, hosts, ranks int }
	var blocks []block
	for rank, next := 0, 0; rank < len(hostOf); rank = next {
		for next < len(hostOf) && hostOf[next] == hostOf[rank] {
			next++
		}
		if n := len(blocks) - 1; n >= 0 && blocks[n].ranks == next-rank && blocks[n].first+blocks[n].hosts == hostOf[rank] {
			blocks[n].hosts++
		} else {
			blocks = append(blocks, block{hostOf[rank], 1, next - rank})
		}
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.hosts, b.ranks)
	}
	return "(vector" + text.String() + ")"
}

// Handle serves one request. After an error the job cannot go on.
func (s *Server) Handle(rank int, line string) error {
	request, err := Parse(line)
	if err != nil {
		return fmt.Errorf("PE %d: %w", rank, err)
	}
	reply := func(format string, values ...any) { s.Reply(rank, fmt.Sprintf("cmd="+format+"\n", values...)) }
	switch key := request["key"]; request["cmd"] {
	case "init":
		if version := request["pmi_version"]; version != "1" {
			return fmt.Errorf("PE %d asks for PMI version %.10q, and only version 1 is served", rank, version)
		}
		s.Reply(rank, initResponse)
	case "get_maxes":
		reply("maxes kvsname_max=256 keylen_max=%d vallen_max=%d rc=0", maxKey, maxValue)
	case "get_appnum":
		reply("appnum appnum=%d rc=0", s.programOf[rank])
	case "get_universe_size":
		reply("universe_size size=%d rc=0", s.size)
	case "get_my_kvsname":
		reply("my_kvsname kvsname=%s rc=0", s.name)
	case "put":
		if key == "" || len(key) > maxKey || len(request["value"]) > maxValue {
			reply("put_result rc=-1 msg=bad_key_or_value")
			break
		}
		s.store[key] = request["value"]
		reply("put_result rc=0 msg=success")
	case "get":
		if value, found := s.store[key]; found {
			reply("get_result rc=0 msg=success value=%s", value)
		} else {
			reply("get_result rc=-1 msg=key_not_found value=unknown")
		}
	case "barrier_in":
		s.waiting[rank] = true
		if len(s.waiting) == s.size {
			clear(s.waiting)
			s.Reply(control.Everyone, "cmd=barrier_out rc=0\n")
		}
		return s.stuck()
	case "finalize":
		reply("finalize_ack rc=0")
	case "abort":
		status, err := strconv.Atoi(request["exitcode"])
		if err != nil {
			status = 1
		}
		s.Abort(rank, status)
	default:
		return fmt.Errorf("PE %d: %.60q is not a supported PMI-1 command", rank, line)
	}
	return nil
}

// Leave notes that a process has exited. After an error the job cannot go on.
func (s *Server) Leave(rank int) error {
	s.left[rank] = true
	return s.stuck()
}

func (s *Server) stuck() error {
	if len(s.waiting) == 0 || len(s.left) == 0 {
		return nil
	}
	if gone := control.NamePEs(s.size, func(rank int) bool { return s.left[rank] && !s.waiting[rank] }); gone != "" {
		return fmt.Errorf("%s exited while others wait in a PMI barrier. Every process must call MPI_Init and MPI_Finalize", gone)
	}
	return nil
}
