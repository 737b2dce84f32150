package compose

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Asin is the inverse of the sine.
func (v *Value) Asin() *Value { return v.Div(v.From(1).Mul(v.Add(1)).Sqrt()).Atan() }

// Acos is the inverse of the cosine.
func (v *Value) Acos() *Value { return v.From(1).Div(v.Add(1)).Sqrt().Atan().Mul(2) }

// Atan improves a rational guess by Newton's method, each step of which doubles its digits.
func (v *Value) Atan() *Value {
	large := v.Abs().More(1)
	t := v.Abs().Unless(large, v.Abs().Do(ops.ModeReciprocal))
	y := t.Div(t.Square().Mul(0.28).Add(1))
	for range 2 + v.Held().Size()/8 {
		tangent := y.Do(ops.ModeTan)
		y = y.Sub(tangent.Sub(t).Div(tangent.Square().Add(1)))
	}
	return y.Unless(large, y.From(math.Pi/2)).SignedAs(v)
}

// Sinh is 2 sinh(v/2) cosh(v/2), so that it overflows no earlier than it must.
func (v *Value) Sinh() *Value {
	up, down := v.Mul(0.5).Math(ops.FuncExpm1), v.Mul(-0.5).Math(ops.FuncExpm1)
	return up.Sub(down).Mul(up.Add(down).Mul(0.5).Add(1))
}

// Cosh is the hyperbolic cosine.
func (v *Value) Cosh() *Value {
	root := v.Abs().Mul(0.5).Exp()
	return root.Mul(0.5).Mul(root).Add(v.Abs().Neg().Exp().Mul(0.5))
}

// Asinh is the inverse of the hyperbolic sine.
func (v *Value) Asinh() *Value {
	a := v.Abs()
	return farOut(a, a.Add(a.Square().Div(a.Square().Add(1).Sqrt().Add(1)))).SignedAs(v)
}

// Acosh is the inverse of the hyperbolic cosine.
func (v *Value) Acosh() *Value { return farOut(v, v.Sub(1).Add(v.Sub(1).Sqrt().Mul(v.Add(1).Sqrt()))) }

// Atanh is the inverse of the hyperbolic tangent.
func (v *Value) Atanh() *Value {
	return v.Math(ops.FuncLog1p).Sub(v.Neg().Math(ops.FuncLog1p)).Mul(0.5)
}

// farOut returns log(1 + near), or for an x whose square might overflow, log(2x).
func farOut(x, near *Value) *Value {
	return near.Math(ops.FuncLog1p).Unless(x.More(1e9), x.Log().Add(math.Ln2))
}

// ELU is the exponential linear unit.
func (v *Value) ELU(alpha float64) *Value {
	return v.Pointwise(ops.PointwiseOp{Mode: ops.ModeELU, ELUAlpha: new(float32(alpha))})
}

// HardSigmoid returns alpha v + beta, held within 0 and 1.
func (v *Value) HardSigmoid(alpha, beta float64) *Value {
	return v.Mul(alpha).Add(beta).AtLeast(0).AtMost(1)
}

// Leaky multiplies what is negative by a slope.
func (v *Value) Leaky(slope any) *Value { return v.Unless(v.Less(0), v.Mul(slope)) }

// Power returns x to the power y, with C's special cases.
func Power(x, y *Value) *Value {
	if y.Size() == 1 && y.Rank() <= x.Rank() && y.IsFixed() {
		switch k := y.Number(); {
		case k == 0.5:
			return x.Float().Sqrt()
		case k == -0.5:
			return x.Float().Do(ops.ModeRsqrt)
		case k >= 1 && k <= 8 && k == math.Floor(k):
			product := x
			for range int(k) - 1 {
				product = product.Mul(x)
			}
			return product
		}
	}
	if !x.Held().IsFloat() && !y.Held().IsFloat() {
		return integerPower(x, y)
	}
	// In double, a result that a float can hold exactly rounds to just that.
	base, exponent := x.Float().Cast(tensor.F64), y.Float().Cast(tensor.F64)
	whole := exponent.Equal(exponent.Floor())
	size := base.Abs().Log().Mul(exponent).Exp().Unless(exponent.Equal(0).Or(base.Abs().Equal(1)), 1)
	if x.Held() == tensor.F64 {
		const bits = 10
		product := wholePower(base.Abs(), exponent.Abs().Cast(tensor.I64), bits)
		product = product.Unless(exponent.Less(0), product.Do(ops.ModeReciprocal))
		size = size.Unless(whole.And(exponent.Abs().Less(1<<bits)), product)
	} else if !x.Held().IsFloat() { // a whole result must not fall just short
		size = size.Mul(1 + 0x1p-46)
	}
	odd := whole.And(exponent.Mul(0.5).Differs(exponent.Mul(0.5).Floor()))
	return size.Unless(base.Less(0).And(odd),
		size.Neg()).Unless(base.Less(0).And(base.More(-Infinity)).And(whole.Not()), math.NaN())
}

// Minus subtracts an optional zero point.
func (v *Value) Minus(zero *Value) *Value {
	if zero == nil {
		return v
	}
	return v.Sub(zero)
}

// Scaled multiplies by a factor, unless that is 1.
func (v *Value) Scaled(factor float64) *Value {
	if factor == 1 {
		return v
	}
	return v.Float().Mul(factor)
}
