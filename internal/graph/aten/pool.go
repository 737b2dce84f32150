package aten

import (
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var pools = map[string]operator{
	"aten.max_pool2d_with_indices": maxPool(2), "aten.max_pool2d_with_indices_backward": maxPoolBackward(2),
	"aten.max_pool3d_with_indices": maxPool(3), "aten.max_pool3d_with_indices_backward": maxPoolBackward(3),
	"aten.avg_pool2d": averagePool(2), "aten.avg_pool2d_backward": averagePoolBackward(2),
	"aten.avg_pool3d": averagePool(3), "aten.avg_pool3d_backward": averagePoolBackward(3),
	"aten._adaptive_avg_pool2d_backward": single(func(n *node) *compose.Value {
		dx, image, area := n.tensor("grad_output"), n.tensor("self"), 1
		for axis := image.Rank() - 2; axis < image.Rank(); axis++ {
			if image.Static(axis)%dx.Static(axis) != 0 {
				compose.Refuse(ops.ErrUnsupported, "windows that differ in size")
			}
			times := image.Dims[axis] / dx.Dims[axis]
			dx, area = dx.Repeat(axis, times), area*times
		}
		return dx.Div(area)
	}),
}

// image reads a tensor with so many spatial axes, and gives it a batch if it has none.
func (n *node) image(name string, count int) *compose.Value {
	x := n.tensor(name)
	if x.Rank() == count+1 {
		return x.Insert(0)
	}
	return x
}

func (n *node) pool(x *compose.Value) compose.Pool {
	count := len(compose.Spatial(x))
	g := compose.Geometry{Taps: n.perAxis("kernel_size", count)}
	g.PrePadding, g.PostPadding = n.perAxis("padding", count), n.perAxis("padding", count)
	g.Stride, g.Dilation = g.Taps, compose.Ones(count)
	if len(n.integers("stride")) > 0 {
		g.Stride = n.perAxis("stride", count)
	}
	if n.has("dilation") {
		g.Dilation = n.perAxis("dilation", count)
	}
	return compose.NewPool(x, g, n.flag("ceil_mode"))
}

func maxPool(count int) operator {
	return func(n *node) []*compose.Value {
		x := n.image("self", count)
		p := n.pool(x)
		params, fits := p.Resampling(x.Dims, ops.PoolMax)
		switch {
		case !x.Held().IsFloat():
			compose.Refuse(ops.ErrUnsupported, "pooling integers")
		case !n.wants(1):
			return []*compose.Value{n.fitted(0, p.Maximum(x))}
		case fits:
			op := ops.Apply(&ops.ResampleOp{X: x.T, Index: new(ops.Tensor).As(tensor.I32), ResampleParams: params})
			return n.results(op.Y, op.Index)
		}
		numbers := n.Iota(dim.Product(x.Dims[2:]...), 0).Reshape(x.Dims[2:]...).Expand(x.Dims)
		return []*compose.Value{n.fitted(0, p.Maximum(x)), n.fitted(1, p.ArgMax(x, numbers))}
	}
}

func maxPoolBackward(count int) operator {
	return single(func(n *node) *compose.Value {
		x, dy, indices := n.image("self", count), n.image("grad_output", count), n.image("indices", count)
		if params, fits := n.pool(x).Resampling(x.Dims, ops.PoolMax); fits {
			op := &ops.ResampleBackwardOp{DY: dy.Tensor(), Index: indices.T, ResampleParams: params}
			return n.unpooled(op, x.Dims)
		}
		planes := flattenable(x).Merge(2, x.Rank())
		blank := n.Scalar(x.Held(), 0).Expand([]int{x.Size()}).To(x.Kind)
		return n.fitted(0, updated(blank, 0, planes.FlatPlaces(2, indices.Merge(2, x.Rank())), dy, true))
	})
}

func (n *node) unpooled(op *ops.ResampleBackwardOp, dims []int) *compose.Value {
	op.DX = ops.WithDims(slices.Clone(dims)...)
	return n.fitted(0, n.Shaped(ops.Apply(op).DX))
}

func (n *node) averaging() ops.ResampleMode {
	if n.flag("count_include_pad") {
		return ops.PoolAveragePadded
	}
	return ops.PoolAverage
}

func averagePool(count int) operator {
	return single(func(n *node) *compose.Value {
		x := n.image("self", count)
		if !x.Held().IsFloat() {
			compose.Refuse(ops.ErrUnsupported, "pooling integers")
		}
		return n.fitted(0, n.pool(x).Average(x, n.flag("count_include_pad")))
	})
}

func averagePoolBackward(count int) operator {
	return single(func(n *node) *compose.Value {
		x := n.image("self", count)
		params, fits := n.pool(x).Resampling(x.Dims, n.averaging())
		if !fits {
			compose.Refuse(ops.ErrUnsupported, "windows that hang over the padding")
		}
		return n.unpooled(&ops.ResampleBackwardOp{DY: n.image("grad_output", count).T, ResampleParams: params}, x.Dims)
	})
}
