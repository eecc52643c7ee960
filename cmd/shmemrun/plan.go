package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

// plan is what one host runs.
type plan struct {
	Programs  []program
	PEs       []plannedPE // by rising rank
	Size      int         // of the job at its start
	Reader    int         // the PE that gets the input
	Binding   binding
	Terminal  bool // the job's output goes to a terminal
	Allocated bool // the job runs in a batch system's allocation
	Elastic   bool // PEs come and go
	Late      bool // the job was running before this host came, so its PEs are newcomers

	PeerTimeout time.Duration // only for an agent or an elastic job

	// Only for an agent.
	Folder string
	Agent  string        // names its socket, for a later login
	Below  []plannedHost // the hosts that are reached through it
	FanOut int           // the most of them that it logs in to itself
	Shell  []string      // SHMEM_SSH
	Debug  bool          // SHMEM_DEBUG
}

type plannedPE struct {
	Rank, Program int    // in an elastic job Rank numbers the processes, and is only a founder's PE number
	Local         int    // its place on the host, which decides its binding
	Host          int    // the number of its host, simulated or not
	HostID        string // of its simulated host, if it has one
}

// encode quotes the user's texts, whose bytes JSON would change unless they are UTF-8.
func (p plan) encode() []byte { return encode(p.withTexts(strconv.Quote)) }

func decodePlan(data []byte) (p plan, err error) {
	if err := json.Unmarshal(data, &p); err != nil {
		return p, err
	}
	isEmpty := func(h plannedHost) bool { return len(h.PEs) == 0 }
	if len(p.PEs) == 0 || slices.ContainsFunc(p.Below, isEmpty) || len(p.Below) > 0 && len(p.Shell) == 0 {
		return p, control.ErrMalformed
	}
	return p.withTexts(func(quoted string) string {
		text, _ := strconv.Unquote(quoted) // encode has made it
		return text
	}), nil
}

// withTexts returns a copy in which all paths, arguments and variables are converted.
func (p plan) withTexts(convert func(string) string) plan {
	p.Folder = convert(p.Folder)
	p.Shell = mapSlice(p.Shell, convert)
	p.Programs = mapSlice(p.Programs, func(q program) program {
		q.Command = mapSlice(q.Command, convert)
		q.Folder = convert(q.Folder)
		q.Variables.Set = mapSlice(q.Variables.Set, convert)
		return q
	})
	return p
}

// first is the PE in whose name the host speaks.
func (p *plan) first() int { return p.PEs[0].Rank }

func (p *plan) ranks() []int { return ranksOf(p.PEs) }

func ranksOf(pes []plannedPE) []int { return mapSlice(pes, func(pe plannedPE) int { return pe.Rank }) }

// indexOf returns a PE's position on the host, or -1.
func (p *plan) indexOf(rank int) int {
	if i, found := slices.BinarySearchFunc(p.PEs, rank, func(pe plannedPE, rank int) int { return cmp.Compare(pe.Rank, rank) }); found {
		return i
	}
	return -1
}

// isNewcomer reports whether a process has come to a job that was running already.
func (p *plan) isNewcomer(rank int) bool { return rank >= p.Size }

// nameAtStart is what a host knows a process by.
func (p *plan) nameAtStart(rank int) string {
	if p.isNewcomer(rank) {
		return "a newcomer"
	}
	return "PE " + strconv.Itoa(rank)
}

// describe tells a PE its place.
func (p *plan) describe(env config.Environment, pe plannedPE) {
	local, localSize := pe.Local, max(len(p.PEs), pe.Local+1)
	if pe.HostID != "" {
		env["SHMEM_HOST_ID"] = pe.HostID
	}
	for name, number := range map[string]int{
		control.RankVariable: pe.Rank, control.SizeVariable: max(p.Size, pe.Rank+1), "PMI_RANK": pe.Rank, "PMI_SIZE": p.Size,
		"SHMEMRUN_LOCAL_RANK": local, "SHMEMRUN_LOCAL_SIZE": localSize,
		"MPI_LOCALRANKID": local, "MPI_LOCALNRANKS": localSize,
	} {
		env[name] = strconv.Itoa(number)
	}
	// Every PE would inherit the batch script's 0, by which wrappers choose a device or a log.
	for name, number := range map[string]int{"SLURM_PROCID": pe.Rank, "SLURM_LOCALID": local} {
		if p.Allocated && env[name] != "" {
			env[name] = strconv.Itoa(number)
		}
	}
	switch {
	case !p.Elastic:
		delete(env, control.ElasticVariable) // an outer job's
	case p.isNewcomer(pe.Rank):
		env[control.ElasticVariable] = control.NewcomerValue
		for _, name := range []string{"PMI_FD", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"} {
			delete(env, name) // MPI's world is the founders
		}
	default:
		env[control.ElasticVariable] = control.FounderValue
	}
}
