package config

// Diagnosis holds the settings of the checking mode and of profiles.
type Diagnosis struct {
	Check     bool   `env:"SHMEM_CHECK" default:"0" help:"Turns the checking mode on, as shmemrun --check does: transfers are delayed and reordered, and held to their allocations."`
	CheckSeed int    `env:"SHMEM_CHECK_SEED" default:"1" help:"Seed of the checking mode's delays and reordering."`
	Profile   string `env:"SHMEM_PROFILE" help:"Folder to write a profile to, as shmemrun --profile does."`
}
