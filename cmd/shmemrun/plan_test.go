package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

func FuzzPlanKeepsAnyBytes(f *testing.F) {
	f.Add("\xff\n\"<é>\\")
	f.Fuzz(func(t *testing.T, text string) {
		sent := plan{
			Folder: text, PEs: []plannedPE{{Rank: 3, Local: 1}}, Binding: binding{To: coreLevel, Lists: [][]int{{1, 2}}},
			Shell: []string{text}, Below: []plannedHost{{"b", []plannedPE{{Rank: 4}}}},
			Programs: []program{{Command: []string{text, ""}, Folder: text, Variables: variables{Set: []string{text}}}},
		}
		received, err := decodePlan(sent.encode())
		require.NoError(t, err)
		require.Equal(t, sent, received)
	})
}

func TestANewcomerGetsNothingOfAFounder(t *testing.T) {
	p := plan{Elastic: true, Size: 2, PEs: []plannedPE{{Rank: 0}, {Rank: 1, Local: 1}}}
	env := config.Environment{"PMI_FD": "7"}
	p.describe(env, p.PEs[0])
	assert.Equal(t, control.FounderValue, env[control.ElasticVariable])
	p.describe(env, plannedPE{Rank: 9, Local: 2})
	assert.Equal(t, config.Environment{
		control.ElasticVariable: control.NewcomerValue, control.RankVariable: "9", control.SizeVariable: "10",
		"SHMEMRUN_LOCAL_RANK": "2", "SHMEMRUN_LOCAL_SIZE": "3",
	}, env)
}
