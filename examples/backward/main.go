// Backward spells out a training step in hipDNN's backward operations, as a framework does. It teaches a small
// convolutional network to tell horizontal stripes from vertical ones. To have the gradients derived, see package
// train.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/tensor"
)

const batch, size, filters, classes = 32, 8, 8, 2

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// step returns the graph, and the dims of its weights. Each weight has an output named next_<name>.
func step() (*ops.Graph, map[string][]int) {
	g, weights := ops.NewGraph("train"), map[string][]int{}
	weight := func(name string, dims ...int) *ops.Tensor {
		weights[name] = dims
		return g.Input(name, tensor.F32, dims...)
	}
	update := func(w, gradient *ops.Tensor) { g.Output("next_"+w.Name, ops.Sub(w, ops.Mul(gradient, g.Scalar(0.1)))) }
	images, labels := g.Input("images", tensor.F32, batch, 1, size, size), g.Input("labels", tensor.F32, batch, classes)
	kernel, dense := weight("kernel", filters, 1, 3, 3), weight("dense", filters*size*size/4, classes)
	scale, bias := weight("scale", 1, filters, 1, 1), weight("bias", 1, filters, 1, 1)

	same, halve := ops.Padded(1, 1), ops.ResampleParams{Mode: ops.PoolMax, Window: []int{2, 2}, Stride: []int{2, 2}}
	norm := ops.Apply(&ops.BatchNormOp{
		X: ops.Conv(images, kernel, same), Scale: scale, Bias: bias, Epsilon: g.Scalar(1e-5), Mean: &ops.Tensor{},
		InvVariance: &ops.Tensor{},
	})
	pool := ops.Apply(&ops.ResampleOp{X: ops.ReLU(norm.Y), Index: &ops.Tensor{}, ResampleParams: halve})
	features := ops.Reshape(pool.Y, batch, -1)
	chances := ops.Softmax(ops.MatMul(features, dense))
	g.Output("loss", ops.Mul(ops.Sum(ops.Mul(labels, ops.Log(chances))), g.Scalar(-1.0/batch)))

	dLogits := ops.Div(ops.Sub(chances, labels), g.Scalar(batch))
	dPool := ops.Reshape(ops.MatMul(dLogits, ops.Transpose(dense, 1, 0)), pool.Y.Dims...)
	dActive := ops.Apply(&ops.ResampleBackwardOp{
		DY: dPool, Index: pool.Index, DX: ops.WithDims(pool.X.Dims...), ResampleParams: halve,
	}).DX
	dNorm := ops.Apply(&ops.BatchNormBackwardOp{
		DY: ops.Pointwise(ops.ModeReLUBwd, dActive, norm.Y), X: norm.X, Scale: scale, Mean: norm.Mean,
		InvVariance: norm.InvVariance,
	})
	update(dense, ops.MatMul(ops.Transpose(features, 1, 0), dLogits))
	update(scale, dNorm.DScale)
	update(bias, dNorm.DBias)
	update(kernel, ops.Apply(&ops.ConvFilterGradOp{
		X: images, DY: dNorm.DX, DW: ops.WithDims(kernel.Dims...), ConvParams: same,
	}).DW)
	return g, weights
}

// stripes returns noisy images and their one-hot labels.
func stripes(r *rand.Rand) (images, labels *tensor.Array) {
	images, labels = tensor.NewArray(tensor.F32, batch, 1, size, size), tensor.NewArray(tensor.F32, batch, classes)
	for n := range batch {
		class, phase := r.IntN(classes), r.IntN(2)
		labels.Set(n*classes+class, 1)
		for i := range size * size {
			images.Set(n*size*size+i, float64(([]int{i / size, i % size}[class]+phase)%2)+r.NormFloat64()/2)
		}
	}
	return images, labels
}

func run(ctx context.Context) error {
	g, weights := step()
	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()

	inputs := map[string]*tensor.Array{}
	for name, dims := range weights {
		r := rand.New(rand.NewPCG(1, uint64(len(name))))
		inputs[name] = tensor.NewArray(tensor.F32, dims...)
		for i := range inputs[name].Len() {
			inputs[name].Set(i, r.NormFloat64()/4)
		}
	}
	var losses []float64
	for r := rand.New(rand.NewPCG(2, 3)); len(losses) < 200; {
		inputs["images"], inputs["labels"] = stripes(r)
		outputs, err := program.Run(inputs)
		if err != nil {
			return err
		}
		for name := range weights {
			inputs[name] = outputs["next_"+name]
		}
		losses = append(losses, outputs["loss"].At(0))
	}
	first, last := losses[0], losses[len(losses)-1]
	log.Printf("the loss went from %.3f to %.3f", first, last)
	fmt.Println("the loss fell to under a tenth:", last < first/10)
	return nil
}
