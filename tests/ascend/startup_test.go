package ascend

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"goshmem/tests/harness"
)

// certificates are TLS settings for a certificate that is its own authority, and its key under the password "password".
type certificates struct{ info, key string }

func newCertificates(t *testing.T) certificates {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := pkcs8.MarshalPrivateKey(private, []byte("password"), nil)
	require.NoError(t, err)
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "own.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	return certificates{
		info: fmt.Sprintf("tlsCaPath: %s; tlsCaFile: own.pem; tlsCert: %[1]s/own.pem", folder),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: key})),
	}
}

func TestBootstrap(t *testing.T) {
	t.Parallel()
	program := compile(t, "startup.c")
	t.Run("at an address", func(t *testing.T) { assert.Empty(t, pass(t, 3, nil, program, "address", freeAddress(t)).Stderr) })
	t.Run("at a bound socket", func(t *testing.T) { pass(t, 3, nil, program, "socket", t.TempDir()) })
	t.Run("with a wrong password", func(t *testing.T) {
		c := newCertificates(t)
		assert.Contains(t, run(t, 2, nil, program, "tls", freeAddress(t), c.info, c.key, "password").Stderr, "the password does not open the private key")
	})
	t.Run("with a stranger's certificate", func(t *testing.T) {
		ours, theirs, address := newCertificates(t), newCertificates(t), freeAddress(t)
		result := run(t, 2, nil, "sh", "-c", `[ "$SHMEMRUN_RANK" = 0 ] || shift 2; exec "$0" tls `+address+` "$1" "$2" drowssap`,
			program, ours.info, ours.key, theirs.info, theirs.key)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, "certificate")
	})
}

func TestBootstrapThroughMPI(t *testing.T) {
	t.Parallel()
	compiler, launcher := harness.Need(t, "mpicc.mpich", "libmpich-dev"), harness.Need(t, "mpiexec.mpich", "mpich")
	flags := strings.Fields(harness.Command{Args: []string{compiler, "-show"}}.Run(t).RequireSuccess(t).Stdout)[1:]
	requirePassed(t, 4, harness.Command{
		Args: []string{launcher, "-launcher", "fork", "-iface", "lo", "-n", "4", compile(t, "mpi.c", flags...)},
		// MPICH's own MPI_Finalize can hang over UCX's TCP transport.
		Env: []string{"ASCEND_HOME_PATH=" + harness.Built(t, "emulator"), "UCX_TLS=self,posix"},
	}.Run(t))
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "programs/attempt.c")
	taken, err := listen(t, 0)
	require.NoError(t, err)
	defer taken.Close()
	empty, emulator := t.TempDir(), harness.Built(t, "emulator")

	for _, c := range []struct {
		name           string
		pes            int
		arguments, env string
		code           int
		message        string
	}{
		{"no runtime at home", 2, "", "ASCEND_HOME_PATH=" + empty, -9, empty + `/lib64.*libacl_rt.so.*libascendcl.so.*--emulate-npu`},
		{"no runtime on one PE", 3, "nowhere_on_1=ASCEND_HOME_PATH", "", -9, `on PE 1.*/nowhere/lib64.*--emulate-npu`},
		{"no runtime after shmem_init", 2, "shmem_init", "ASCEND_HOME_PATH=" + empty, -9, `libacl_rt.so`},
		{"no device", 2, "", "ACLEMU_DEVICES=0", -4, emulator + `/lib64/libacl_rt.so.*--emulate-npu`},
		{"no memory", 2, "size=1073741824", "ACLEMU_MEMORY_MIB=512", -8, `allocating a heap of \d+ bytes`},
		{"no attributes", 1, "null", "", -1, `attributes is NULL`},
		{"negative PE", 1, "my_pe=-1", "", -2, `my_pe is -1`},
		{"PE past the last", 1, "my_pe=1", "", -1, `my_pe is 1, and n_pes only 1`},
		{"too many PEs", 1, "n_pes=16385", "", -2, `n_pes is 16385`},
		{"no size", 1, "size=0", "", -2, `local_mem_size is 0`},
		{"too large", 1, "size=42949672961", "", -2, `local_mem_size is 42949672961`},
		{"unequal sizes", 2, "size_by_pe", "", -2, `PE 0 asks for .* 4194304 bytes.* PE 1 for .* 8388608 bytes`},
		{"no timeout", 1, "control_timeout=0", "", -2, `ACLSHMEMX_INIT_ATTR_INITIALIZER`},
		{"no engine", 1, "engines=16", "", -2, `data_op_engine_type is 16`},
		{"SDMA", 2, "engines=2", "", -100, `SDMA`},
		{"no way", 1, "flags=4", "", -1, `flags 0x4`},
		{"no id", 1, "flags=8 no_args", "", -1, `comm_args is NULL`},
		{"blank id", 1, "flags=8", "", -1, `not a unique id`},
		{"no MPI", 1, "flags=2 no_args", "", -6, `MPI`},
		{"no address", 1, "n_pes=2", "", -1, `number 0 of 1 .* neither ip_port nor a unique id`},
		{"bad address", 1, "n_pes=2 ip_port=tcp://127.0.0.1", "", -1, `is not an address`},
		{"unterminated address", 1, "ip_port=" + strings.Repeat("a", 64), "", -1, `"a{64}" is not an address`},
		{"port in use", 1, "n_pes=2 ip_port=tcp://" + taken.Addr().String(), "", -4, `already in use`},
		{"nobody comes", 1, "n_pes=2 init_timeout=1 ip_port=" + freeAddress(t), "", -7, `PE 1`},
		{"another size than shmem_init's", 2, "shmem_init n_pes=3", "", -1, `n_pes is 3, but shmem_n_pes is 2`},
		{"another rank than shmem_init's", 2, "shmem_init my_pe=0", "", -2, `my_pe is 0, but shmem_my_pe is 1`},
		{"instance with no address", 1, "instance=1", "", -2, `instance 1 has neither`},
		{"instance with no range", 1, "instance=1 ip_port=tcp://127.0.0.1:0", "", -2, `SHMEM_INSTANCE_PORT_RANGE=""`},
		{"instance past the range", 1, "instance=3 ip_port=tcp://127.0.0.1:0", "SHMEM_INSTANCE_PORT_RANGE=2000:2002", -2, `no port for instance 3`},
		{"bad TLS", 1, "tls=colour:red", "", -1, `"colour" is not understood`},
		{"bad setting", 1, "", "SHMEM_LOG_LEVEL=loud", -2, `SHMEM_LOG_LEVEL="loud"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := append([]string{"ASCEND_HOME_PATH=" + emulator}, strings.Fields(c.env)...)
			result := harness.Job(t, c.pes, env, append([]string{program}, strings.Fields(c.arguments)...)...).Run(t).RequireSuccess(t)
			assert.Equal(t, strings.Repeat(fmt.Sprintf("code %d, status 0, instance 0\n", c.code), c.pes), result.Stdout)
			assert.Regexp(t, "^aclshmemx_init_attr: .*"+c.message, result.Stderr)
			if !strings.Contains(c.arguments, "n_pes=3") { // each PE finds that alone
				assert.Equal(t, 1, strings.Count(result.Stderr, "\n"), "one message for the job: %s", result)
			}
		})
	}
}
