// Package version holds the product's name and release number.
package version

// The name and release that commands, headers and packages show.
const (
	Name    = "goshmem"
	Release = "0.1.0"
)
