package ascend

import (
	"errors"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// The driver's part in the capture of graphs.

var _ engine.Graphs = (*driver)(nil)

// ExchangeCaptureMode takes every thread for relaxed where the runtime or the SoC has no graphs.
func (d *driver) ExchangeCaptureMode(mode engine.CaptureMode) (engine.CaptureMode, error) {
	err := d.acl.CaptureThreadExchangeMode.Call(uintptr(unsafe.Pointer(&mode)))
	if errors.Is(err, device.ErrNotSupported) {
		return engine.RelaxedCapture, nil
	}
	return mode, err
}

func (d *driver) Capturing(stream device.Stream) (bool, error) {
	graph, err := d.GraphOf(stream)
	return graph != 0, err
}

func (d *driver) GraphOf(stream device.Stream) (engine.Graph, error) {
	if stream == 0 { // the default stream cannot be captured, and the runtime refuses the question
		return 0, nil
	}
	var status int32
	var graph engine.Graph
	err := d.acl.CaptureGetInfo.Call(uintptr(stream), uintptr(unsafe.Pointer(&status)), uintptr(unsafe.Pointer(&graph)))
	if errors.Is(err, device.ErrNotSupported) {
		return 0, nil
	}
	return graph, err
}

func (d *driver) LaunchHostFunction(stream device.Stream, function func()) (forget func(), err error) {
	callback := acl.NewCallback(function)
	if err := d.acl.LaunchHostFunc.Call(uintptr(stream), acl.CallbackEntry(), uintptr(callback)); err != nil {
		callback.Forget()
		return nil, err
	}
	return callback.Forget, nil
}

// OnDestruction needs CANN 9.0. The runtime takes one callback of ours for each graph.
func (d *driver) OnDestruction(graph engine.Graph, function func()) error {
	var callback acl.Callback
	callback = acl.NewCallback(func() {
		callback.Forget()
		function()
	})
	err := d.acl.DestroyRegisterCallback.Call(uintptr(graph), acl.CallbackEntry(), uintptr(callback))
	if err != nil {
		callback.Forget()
	}
	return err
}
