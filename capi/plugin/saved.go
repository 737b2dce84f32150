package main

/*
#include <hipdnn_go/plugin.h>
typedef const hipdnnPluginConstData_t const_data;
*/
import "C"

import (
	"errors"

	"hipdnn/engine"
	"hipdnn/internal/abi/cabi"
)

//export hipdnnEnginePluginSerializeExecutionContext
func hipdnnEnginePluginSerializeExecutionContext(
	h C.hipdnnEnginePluginHandle_t, c C.hipdnnEnginePluginExecutionContext_t, to *C.hipdnnPluginConstData_t,
) status {
	return withHandle("hipdnnEnginePluginSerializeExecutionContext", h, func(*handle) error {
		s, err := contexts.Get(cabi.Number(c))
		if err = errors.Join(err, give(to, C.hipdnnPluginConstData_t{})); err != nil {
			return err
		}
		data, err := s.Marshal()
		if err == nil {
			to.ptr, to.size = C.CBytes(data), C.size_t(len(data))
		}
		return err
	})
}

//export hipdnnEnginePluginDestroySerializedExecutionContext
func hipdnnEnginePluginDestroySerializedExecutionContext(
	h C.hipdnnEnginePluginHandle_t, data *C.hipdnnPluginConstData_t,
) status {
	return withHandle("hipdnnEnginePluginDestroySerializedExecutionContext", h, func(*handle) error {
		return release(data)
	})
}

//export hipdnnEnginePluginCreateExecutionContextFromSerialized
func hipdnnEnginePluginCreateExecutionContextFromSerialized(
	h C.hipdnnEnginePluginHandle_t, from *C.const_data, to *C.hipdnnEnginePluginExecutionContext_t,
) status {
	return withHandle("hipdnnEnginePluginCreateExecutionContextFromSerialized", h, func(h *handle) error {
		data, err := bytesOf("the plan", from)
		device, unusable := h.device()
		if err = errors.Join(err, unusable, give(to, nil)); err != nil {
			return err
		}
		s, err := engine.LoadPlan(data, device)
		if err == nil {
			cabi.Add(contexts, s, to)
		}
		return err
	})
}
