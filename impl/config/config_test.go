package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t *testing.T, entries ...string) Settings {
	t.Helper()
	settings, err := Load(NewEnvironment(entries))
	require.NoError(t, err)
	return settings
}

func TestDeclarations(t *testing.T) {
	defaults, seen := Defaults(), map[string]bool{}
	for _, setting := range defaults.List() {
		assert.Regexp(t, `^[A-Z_]+$`, setting.Name)
		assert.False(t, seen[setting.Name], "%s is declared twice", setting.Name)
		assert.Regexp(t, `^[A-Z].*\.$`, setting.Help, setting.Name)
		if err := setting.parse("1", true); err != nil {
			assert.NotContains(t, err.Error(), "no parser", setting.Name)
		}
		seen[setting.Name] = true
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for clean, typed := range map[string][]string{
		"SHMEM_SYMMETRIC_SIZE=536870912": {"512m", "512M", "512MB", "512 MiB", " 512m\r\n", ".5g", "0.5G", "524288k", "536870912 bytes", "5.12e2m"},
		"SHMEM_TIMEOUT=90":               {"90s", "90 S", "90 sec", "90 Seconds", "1.5min", "1 minute 30 secs", "0.025 hours", "1.5m", "1m30s", "1m 30s", "90000ms", "90.0", "\t90\r", "+90"},
		"SHMEM_TIMEOUT=93784":            {"26:03:04", "1-02:03:04", "1-2:3:4"},
		"SHMEM_TIMEOUT=600":              {"00:10:00", " 0:10:00\r"},
		"SHMEM_CHECK=1":                  {"true", "TRUE", "Yes", "on", " 1\r"},
		"SHMEM_CHECK=0":                  {"false", "No", "OFF", "", " "},
		"SHMEM_TRANSPORT=tcp":            {"TCP", " Tcp\r"},
		"SHMEM_TRANSPORT=auto":           {"", "\r"},
		"SHMEM_CHECK_SEED=10":            {"010", "+10", "10 "},
		"SHMEM_INFO=1":                   {"", "0", "anything"},
	} {
		name, _, _ := strings.Cut(clean, "=")
		for _, text := range typed {
			assert.Equal(t, load(t, clean), load(t, name+"="+text), "%s=%q", name, text)
		}
	}
}

func TestValues(t *testing.T) {
	settings := load(t, "SHMEM_SYMMETRIC_SIZE=3.1M", "SHMEM_TIMEOUT=0.25", "SHMEM_CHECK=1", "SHMEM_TRANSPORT=UCX",
		"SHMEM_CHECK_SEED=-7", "SHMEM_PROFILE=My Runs/a=b", "SHMEM_INFO=")
	assert.Equal(t, Size(3250586), settings.SymmetricSize, "the specification's own example")
	assert.Equal(t, 250*time.Millisecond, settings.Timeout)
	assert.True(t, settings.Check)
	assert.Equal(t, "ucx", settings.Transport)
	assert.Equal(t, -7, settings.CheckSeed)
	assert.Equal(t, "My Runs/a=b", settings.Profile)
	assert.Equal(t, Present(true), settings.Info)
	assert.Equal(t, Present(false), settings.Debug)
}

func TestBadValuesNameTheSettingTheValueAndTheRemedy(t *testing.T) {
	for _, c := range []struct {
		name, remedy string
		values       []string
	}{
		{"SHMEM_SYMMETRIC_SIZE", "such as 512m", []string{"big", "-1g", "1,5g", `"1g"`, "0x100", "1p", "g", "1.2.3", "1_000", "nan"}},
		{"SMA_SYMMETRIC_SIZE", "Use a smaller one", []string{"9999999t", "1e999", strings.Repeat("9", 1000)}},
		{"SHMEM_TIMEOUT", "Write seconds", []string{"never", "-1", "1,5", "1:30", "0:60:00", "1:2:3:4", "99999999999:00:00", "inf", "nan", "5d", "99999999999999999999"}},
		{"SHMEM_CHECK", "Use 1 or 0", []string{"2", "enabled"}},
		{"SHMEM_CHECK_SEED", "Write digits only", []string{"1.5", "1k", "0x10", "99999999999999999999"}},
		{"SHMEM_COLLECTIVE_CELL", "Use 1 or more", []string{"0", "-1"}},
		{"SHMEM_BOOTSTRAP_PORT", "Use 1 to 65535", []string{"0", "65536"}},
		{"SHMEM_DEVICE_STREAMS", "Use 1 to 256", []string{"0", "257"}},
		{"SHMEM_DEVICE_CHUNK", "Use 4k to 1g", []string{"4095", "1.1g"}},
		{"SHMEM_TRANSPORT", "Use one of auto, tcp, ucx", []string{"rdma", "tcp,ucx", "'tcp'"}},
	} {
		for _, value := range c.values {
			_, err := Load(Environment{c.name: value})
			assert.ErrorContains(t, err, fmt.Sprintf("%s=%q: ", c.name, value))
			assert.ErrorContains(t, err, c.remedy)
		}
	}
}

// The log's settings say where the message about a bad value goes.
func TestOneBadValueSpoilsNoOther(t *testing.T) {
	settings, err := Load(Environment{"SHMEM_TIMEOUT": "never", "SHMEM_CHECK": "2", "SHMEM_LOG_PATH": "logs"})
	assert.ErrorContains(t, err, "SHMEM_TIMEOUT")
	assert.Equal(t, "logs", settings.LogFolder)
}

func TestPrecedence(t *testing.T) {
	assert.Equal(t, Size(1024), load(t, "SMA_SYMMETRIC_SIZE=1k").SymmetricSize)
	assert.Equal(t, Size(2048), load(t, "SMA_SYMMETRIC_SIZE=nonsense", "SHMEM_SYMMETRIC_SIZE=2k").SymmetricSize)
	assert.Equal(t, 1, load(t, "SHMEM_CHECK_SEED=1", "SHMEM_CHECK_SEED=2").CheckSeed, "as with getenv")
}

func TestUnknownNames(t *testing.T) {
	const ignored = " is not a setting of this library and is ignored."
	assert.Equal(t, []string{
		"SHMEM_OFI_PROVIDER" + ignored,
		"SHMEM_SYMETRIC_SIZE" + ignored + " Did you mean SHMEM_SYMMETRIC_SIZE?",
		"SHMEM_SYMMETRIC_HEAP_SIZE" + ignored + " Did you mean SHMEM_SYMMETRIC_SIZE?",
		"shmem_timeout" + ignored + " Did you mean SHMEM_TIMEOUT?",
	}, Unknown(NewEnvironment([]string{
		"SHMEM_SYMMETRIC_HEAP_SIZE=1g",
		"SHMEM_SYMETRIC_SIZE=1g", "shmem_timeout=5", "SHMEM_OFI_PROVIDER=verbs", "SHMEM_INFO=1", "SHMEM_ROOT=/opt", "SHMEMRUN_RANK=0", "PATH=/bin",
	})))
}

func TestSizesPrint(t *testing.T) {
	for size, text := range map[Size]string{0: "0 bytes", 1023: "1023 bytes", 1536: "1.5 KiB", 1 << 30: "1 GiB", 1 << 63: "8 EiB"} {
		assert.Equal(t, text, size.String())
	}
}

// FuzzLoad gives every setting the same text. Space around it must change nothing, and a refusal must name the setting.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{"", "1", "1.5g", "1e9k", "2m30s", "1-02:03:04", "TCP", "off", "-0", "1\u212a", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, setting := range new(Settings).List() {
			bare, err := Load(Environment{setting.Name: text})
			padded, paddedErr := Load(Environment{setting.Name: " " + text + "\r\n"})
			require.Equal(t, err == nil, paddedErr == nil, setting.Name)
			if err != nil {
				require.True(t, strings.HasPrefix(err.Error(), setting.Name+"="), err)
				require.NotContains(t, err.Error(), "\n")
				continue
			}
			require.True(t, bare == padded, setting.Name)
			require.LessOrEqual(t, bare.SymmetricSize, Size(1<<60))
			require.GreaterOrEqual(t, bare.Timeout, time.Duration(0))
		}
	})
}

func FuzzParseSize(f *testing.F) {
	f.Add(uint16(512), uint8(2), "iB")
	f.Add(uint16(65535), uint8(3), "k\n")
	f.Fuzz(func(t *testing.T, count uint16, unit uint8, rest string) {
		unit %= 8
		size, err := parseSize(fmt.Sprintf("%d%c%s", count, "kmgtKMGT"[unit], rest))
		require.NoError(t, err)
		require.Equal(t, Size(count)<<(10+unit%4*10), size)
	})
}
