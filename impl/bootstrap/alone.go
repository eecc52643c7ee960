package bootstrap

import (
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/elastic"
)

// alone is the session of a process that no launcher started.
type alone struct{}

func (alone) Rank() int                   { return 0 }
func (alone) Size() int                   { return 1 }
func (alone) SetHandlers(*Handlers)       {}
func (alone) Abort(_ int, message string) { show(message) }
func (alone) ExitBarrier() func()         { return nil }
func (alone) Departures() Departures      { return nil }
func (alone) Elastic() *elastic.Member    { return nil }
func (alone) Release(int)                 {}
func (alone) Traffic() *control.Traffic   { return new(control.Traffic) }
func (alone) Close() error                { return nil }

func (alone) Exchange(mine control.Contribution) (control.Result, error) { return mine.Alone(), nil }

// Fetch has no directory to read, since a round of one PE publishes none.
func (alone) Fetch(control.Page) ([][]byte, error) { return nil, control.ErrMalformed }
