package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Optimizer is an [SGD] or an [AdamW].
type Optimizer interface {
	check() error
	// next returns the value that a weight has after the step.
	next(u *update) *ops.Tensor
}

var errNoRate = errors.New("the optimiser needs a Rate of one element")

// SGD is gradient descent, as PyTorch's is.
type SGD struct {
	// Rate is the learning rate: a constant, an input, or a result such as a schedule.
	Rate        *ops.Tensor
	Momentum    float64
	WeightDecay float64 // adds so much of a weight to its gradient
}

func (o SGD) check() error {
	if o.Rate == nil || o.Rate.Elements() != 1 {
		return errNoRate
	} else if !(o.Momentum >= 0 && o.WeightDecay >= 0) {
		return fmt.Errorf("the momentum %v and the weight decay %v cannot be negative", o.Momentum, o.WeightDecay)
	}
	return nil
}

func (o SGD) next(u *update) *ops.Tensor {
	direction := u.gradient
	if o.WeightDecay != 0 {
		direction = ops.Add(direction, u.scale(u.value, o.WeightDecay))
	}
	if o.Momentum != 0 {
		velocity := u.state("velocity")
		direction = u.keep(velocity, ops.Add(u.scale(velocity, o.Momentum), direction))
	}
	return ops.Sub(u.value, ops.Mul(o.Rate, direction))
}

// AdamW is Adam with a weight decay of its own (Loshchilov and Hutter, "Decoupled Weight Decay Regularization", 2019),
// as PyTorch's is.
type AdamW struct {
	// Rate is the learning rate: a constant, an input, or a result such as a schedule.
	Rate *ops.Tensor
	// Left at 0, these are 0.9, 0.999 and 1e-8.
	Beta1, Beta2, Epsilon float64
	WeightDecay           float64
}

func (o AdamW) check() error {
	if o.Rate == nil || o.Rate.Elements() != 1 {
		return errNoRate
	} else if !(min(o.Beta1, o.Beta2, o.Epsilon, o.WeightDecay) >= 0 && max(o.Beta1, o.Beta2) < 1) {
		return fmt.Errorf("the betas %v and %v must lie in [0, 1), and the epsilon %v and the weight decay %v "+
			"cannot be negative", o.Beta1, o.Beta2, o.Epsilon, o.WeightDecay)
	}
	return nil
}

func (o AdamW) next(u *update) *ops.Tensor {
	const defaultBeta1, defaultBeta2, defaultEpsilon = 0.9, 0.999, 1e-8
	// average moves a running mean towards x, and returns it without the bias of its start from zero.
	average := func(name string, x *ops.Tensor, beta float64) *ops.Tensor {
		old := u.state(name)
		mean := u.keep(old, ops.Add(u.scale(old, beta), u.scale(x, 1-beta)))
		lostShare := ops.Math(ops.FuncExpm1, u.scale(ops.Cast(u.steps, tensor.F32), math.Log(beta)), nil)
		return ops.Mul(mean, ops.Div(u.constant(-1), lostShare))
	}
	mean := average("mean", u.gradient, cmp.Or(o.Beta1, defaultBeta1))
	square := average("square", ops.Mul(u.gradient, u.gradient), cmp.Or(o.Beta2, defaultBeta2))
	direction := ops.Div(mean, ops.Add(ops.Sqrt(square), u.constant(cmp.Or(o.Epsilon, defaultEpsilon))))
	return ops.Sub(u.value, ops.Mul(o.Rate, ops.Add(direction, u.scale(u.value, o.WeightDecay))))
}
