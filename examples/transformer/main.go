// Transformer builds one layer of a language model from norms, rotary embeddings, products and a softmax,
// and checks it against the reference.
package main

import (
	"context"
	"fmt"
	"log"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/tensor"
)

const tokens, width, heads, hidden = 24, 64, 4, 128

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	g := ops.NewGraph("layer")
	in := func(name string, dims ...int) *ops.Tensor { return g.Input(name, tensor.F32, dims...) }
	linear := func(x *ops.Tensor, name string, outputs int) *ops.Tensor {
		return ops.Mul(ops.MatMul(x, in(name, x.Dims[1], outputs)), g.Scalar(0.1))
	}
	x, angles := in("x", tokens, width), in("angles", tokens, width/heads)

	qkv := ops.Reshape(linear(ops.RMSNorm(x, in("gain", width), 1e-5), "w_qkv", 3*width), tokens, 3*heads, -1)
	part := func(i int) *ops.Tensor { return ops.Transpose(ops.Slice(qkv, 1, i*heads, (i+1)*heads), 1, 0, 2) }
	scores := ops.MatMul(ops.Rope(part(0), angles), ops.Transpose(ops.Rope(part(1), angles), 0, 2, 1))
	future := ops.Less(ops.Index(scores, 1), ops.Index(scores, 2))
	mixed := ops.MatMul(ops.Softmax(ops.Where(future, g.Scalar(-1e9), ops.Mul(scores, g.Scalar(0.25)))), part(2))
	x = ops.Add(x, linear(ops.Reshape(ops.Transpose(mixed, 1, 0, 2), tokens, width), "w_out", width))

	h := ops.LayerNorm(x, in("scale", width), in("bias", width), 1e-5)
	g.Output("y",
		ops.Add(x, linear(ops.Mul(ops.Swish(linear(h, "w_gate", hidden)), linear(h, "w_up", hidden)), "w_down", width)))

	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()
	log.Printf("%d operations became %d kernels", len(g.Nodes), len(program.Plan().Launches))
	report, err := program.Verify(ctx, 1)
	if err != nil {
		return err
	}
	fmt.Printf("%d results match the reference\n", report.Elements-report.Open)
	return nil
}
