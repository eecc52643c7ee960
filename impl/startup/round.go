package startup

import (
	"cmp"

	"goshmem/impl/agree"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// round is agree.Bytes for a contribution of the control protocol, whose cost does not grow with the PEs that agree.
func (j *Job) round(mine control.Contribution, failure error) (control.Result, error) {
	mine.Value = agree.Wrap(diag.NoPE, mine.Value, failure)
	result, err := j.options.World.Exchange(mine)
	if err != nil {
		return control.Result{}, cmp.Or(failure, err)
	}
	for i, class := range result.Values {
		if result.Values[i].Value, err = agree.Unwrap(class.PEs[0], class.Value); err != nil {
			return control.Result{}, err
		}
	}
	return result, nil
}

// vote reports whether all PEs say yes.
func (j *Job) vote(yes bool, failure error) (all bool, err error) {
	result, err := j.round(control.Contribution{Least: []uint64{bit(yes)}}, failure)
	return err == nil && result.Least[0] == 1, err
}

// agreeOnOutcome fails on all PEs if any passes a failure.
func (j *Job) agreeOnOutcome(failure error) error {
	_, err := j.round(control.Contribution{}, failure)
	return err
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
