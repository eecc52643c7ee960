package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFirstFailureIsReportedEvenIfCloseOvertakesIt(t *testing.T) {
	var reported []error
	work := New(nil, Options{Fail: func(err error) { reported = append(reported, err) }}).hostWork
	require.NoError(t, work.close())
	first := errors.New("first")
	for _, err := range []error{nil, context.Canceled, first, errors.New("second")} {
		work.abortOn(err)
	}
	assert.Equal(t, []error{first}, reported)
}
