// Train teaches a small GPT to continue a text, byte by byte:
//
//	go run ./examples/train -checkpoint gpt.safetensors book.txt
//
// One graph draws a batch, and holds the forward pass, the gradients and AdamW. The text, the weights and the
// optimiser's state stay on the device, so nothing but the loss comes back. With a checkpoint, a later run goes on
// where this one ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"slices"

	"hipdnn"
	"hipdnn/format/tensorfile"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/train"
)

// options are the command's flags.
type options struct {
	device, precision, checkpoint string
	steps                         int
	gpt
}

func main() {
	o := options{gpt: gpt{vocabulary: 256, headSize: 32}}
	flag.StringVar(&o.device, "device", "", "hip, cuda, host, or an emulated chip; by default the first GPU")
	flag.StringVar(&o.precision, "type", tensor.BF16.String(), "of the matrices: bf16 or f32")
	flag.StringVar(&o.checkpoint, "checkpoint", "", "the `file` to go on from, if it is there, and to write in the end")
	flag.IntVar(&o.steps, "steps", 1000, "how many to take")
	flag.IntVar(&o.layers, "layers", 4, "how many blocks the model has")
	flag.IntVar(&o.heads, "heads", 4, "of attention, each of size 32")
	flag.IntVar(&o.context, "context", 128, "how many `bytes` the model sees")
	flag.IntVar(&o.batch, "batch", 32, "how many windows of the text a step takes")
	flag.Float64Var(&o.rate, "rate", 1e-3, "the learning rate, after its warm-up")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 1 {
		log.Fatal("train: give one text file, after any flags")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, flag.Arg(0), func(step int, loss float64, _ *runtime.Session) {
		if step%10 == 0 || step == o.steps-1 {
			fmt.Printf("step %d: loss %.4f\n", step, loss)
		}
	})
	stop()
	if err != nil {
		log.Fatal("train: ", err)
	}
}

// run calls report after each step. If it is interrupted, it still writes the checkpoint.
func run(ctx context.Context, o options, path string, report func(step int, loss float64, s *runtime.Session)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if o.kind, err = tensor.ParseType(o.precision); err != nil || o.kind != tensor.BF16 && o.kind != tensor.F32 {
		return fmt.Errorf("the type %q is neither bf16 nor f32", o.precision)
	}
	if len(text) <= o.context {
		return fmt.Errorf("%s has %d bytes, but needs more than the context of %d", path, len(text), o.context)
	}
	g := ops.NewGraph("gpt")
	step, err := o.build(g, len(text))
	if err != nil {
		return err
	}
	program, err := hipdnn.Compile(ctx, g, hipdnn.WithDevice(o.device))
	if err != nil {
		return err
	}
	defer program.Close()
	session := runtime.NewSession(program.Device())
	defer session.Close()

	// Each of these loads only what the session still lacks.
	if err := resume(session, program, o.checkpoint, step); err != nil {
		return err
	}
	if err := errors.Join(
		session.Load(program.Executable, newInitialWeights(step.Weights)), step.Start(session, program.Executable),
		session.Set("text", &tensor.Array{Type: tensor.U8, Dims: []int{len(text)}, Data: text}),
	); err != nil {
		return err
	}
	for i := 0; i < o.steps && ctx.Err() == nil; i++ {
		outputs, err := session.Run(program.Executable, nil, "loss")
		if err != nil {
			return err
		}
		report(i, outputs["loss"].At(0), session)
	}
	if o.checkpoint == "" {
		return nil
	}
	return step.Save(session, o.checkpoint)
}

// resume loads a checkpoint, if there is one. That must be of this very model, since the run will write over it.
func resume(session *runtime.Session, program *hipdnn.Program, path string, step *train.Step) error {
	checkpoint, err := tensorfile.OpenCheckpoint(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer checkpoint.Close()
	if !slices.Equal(checkpoint.Names(), step.Names()) {
		return fmt.Errorf("%s holds other tensors than this model has; give the flags that it was made with", path)
	}
	return session.Load(program.Executable, checkpoint)
}
