package impl

import (
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/message"
)

func (core) Message(call diag.Call, team *Team, o message.Operation) (Status, error) {
	return team.messages.Run(call, o)
}

func (c core) StartMessage(call diag.Call, team *Team, o message.Operation, after device.Stream) (Request, error) {
	var gate message.Gate
	if after != NoStream {
		var err error
		if gate, err = c.pe.Accelerator.Reached(after); err != nil {
			return nil, err
		}
	}
	request, err := team.messages.Start(call, o, gate)
	if err != nil {
		return nil, err
	}
	return request, nil
}

// closeMessages cancels the sends and receives that are left, even where the network has no room for them.
func closeMessages(pe *PE) {
	defer pe.threads.interruptAll(ErrCancelled)()
	pe.messages.Close()
}
