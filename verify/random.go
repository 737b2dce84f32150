package verify

import (
	"math"

	"hipdnn/ops"
)

// splitMix64 is the function from that generator's state to its output.
func splitMix64(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (e *evaluation) uniform(op *ops.UniformOp) {
	const increment, keptBits = 0x9e3779b97f4a7c15, 24
	seed, offset := e.tensors[op.Seed].at(0), e.tensors[op.Offset].at(0)
	e.store(op.Y, &values{dims: op.Y.Dims, cost: stepCost, at: func(i int) bounded {
		state := splitMix64(uint64(seed.integer())) + (uint64(offset.integer())+uint64(i)+1)*increment
		b := bounded{value: math.Ldexp(float64(splitMix64(state)>>(64-keptBits)), -keptBits)}
		if seed.bound > 0 || offset.bound > 0 {
			b.bound = math.Inf(1)
		}
		return b
	}})
}
