package heap

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestControlGroupsNarrowTheHostsMemory(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  Memory
	}{
		"none": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, Memory{1100 << 10, 650 << 10}},
		"version 2, limited by an ancestor": {map[string]string{
			"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/memory.max": "max\n", "sys/fs/cgroup/job/memory.max": "8000\n",
			"sys/fs/cgroup/job/memory.current": "5000\n", "sys/fs/cgroup/job/memory.stat": "anon 1\nactive_file 1000\ninactive_file 500\n",
		}, Memory{8000, 4500}},
		"version 1, seen from inside a container": {map[string]string{
			"proc/self/cgroup": "4:cpu:/x\n3:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "9500\n", "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 700\n",
		}, Memory{9000, 200}},
	} {
		root := t.TempDir()
		c.files["proc/meminfo"] = "MemTotal: 1000 kB\nMemAvailable: 600 kB\nSwapTotal: 100 kB\nSwapFree: 50 kB\n"
		for path, content := range c.files {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(content), 0o644))
		}
		require.Equal(t, c.want, (&Host{root: root}).Memory(0), name)
	}
}

func TestTheHeapsOwnPagesCountAsAvailable(t *testing.T) {
	host := Host{root: t.TempDir()}
	write := func(name, content string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(host.path(name)), 0o755))
		require.NoError(t, os.WriteFile(host.path(name), []byte(content), 0o644))
	}
	write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 600 kB\n")
	require.EqualValues(t, 600<<10+700, host.Memory(700).Available)

	write("proc/self/cgroup", "0::/\n")
	write("sys/fs/cgroup/memory.max", "8000")
	write("sys/fs/cgroup/memory.current", "5000")
	require.EqualValues(t, 3000, host.Memory(0).Available)
	require.EqualValues(t, 3000, host.Memory(700).Available, "pages that another group pays for")
	write("sys/fs/cgroup/memory.current", "6000")
	require.EqualValues(t, 2700, host.Memory(700).Available, "a group that has grown")
	write("sys/fs/cgroup/memory.stat", "shmem 400\n")
	require.EqualValues(t, 2400, host.Memory(700).Available, "a group that tells its shared memory")
}
