package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestTheStepsOfALongLayerShareTheirKernels(t *testing.T) {
	t.Parallel()
	distinct := func(steps int) int {
		model := testkit.ONNX{}.Input("x", tensor.F32, steps, 2, 8).Weights("w", -0.3, 1, 32, 8).
			Weights("r", -0.3, 1, 32, 8).Node("y = LSTM x w r", "hidden_size", 8).Output("y")
		m, err := onnx.Unmarshal(model.Model())
		require.NoError(t, err)
		g, err := m.Graph(onnx.Options{})
		require.NoError(t, err)
		p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(testkit.Devices()[0]))
		require.NoError(t, err)
		defer p.Close()
		_, err = p.Verify(t.Context(), 1)
		require.NoError(t, err)
		names := map[string]bool{}
		for _, l := range p.Plan().Launches {
			names[l.Kernel] = true
		}
		return len(names)
	}
	assert.LessOrEqual(t, distinct(100), distinct(10)+3, "only the stacking of the results may take more")
}

func TestAStepOfASmallLSTMIsOneLaunch(t *testing.T) {
	t.Parallel()
	const steps, launchesAround = 100, 8
	model := testkit.ONNX{}.Input("x", tensor.F32, steps, 3, 8).Weights("w", -0.3, 1, 160, 8).
		Weights("r", -0.1, 1, 160, 40).Node("y = LSTM x w r", "hidden_size", 40).Output("y")
	m, err := onnx.Unmarshal(model.Model())
	require.NoError(t, err)
	g, err := m.Graph(onnx.Options{})
	require.NoError(t, err)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice("host:gfx942"))
	require.NoError(t, err)
	defer p.Close()
	assert.LessOrEqual(t, len(p.Plan().Launches), steps+launchesAround)
	_, err = p.Verify(t.Context(), 1)
	require.NoError(t, err)
}
