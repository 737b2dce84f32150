// Llm continues prompts with a language model of the Llama or the Qwen family, from a Hugging Face checkpoint folder:
//
//	go run ./examples/llm -model Llama-3.2-1B "Once upon a time"
//
// One prompt's text is printed as it comes. Several prompts are decoded as a batch. The weights and the paged cache
// stay on the device, where the tokens are sampled too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"hipdnn/tensor"
)

// options are the command's flags.
type options struct {
	folder, device, precision string
	fourBit                   bool
	cacheTokens, newTokens    int
	chunkTokens               int
	temperature, topP         float64
	topK                      int
	seed                      int64
}

func main() {
	var o options
	flag.StringVar(&o.folder, "model", "", "the checkpoint's `folder`")
	flag.StringVar(&o.device, "device", "", "hip, cuda, host, or an emulated chip; by default the first GPU")
	flag.StringVar(&o.precision, "type", tensor.BF16.String(), "of the weights and the cache: bf16, f16 or f32")
	flag.BoolVar(&o.fourBit, "4bit", false, "round the projections' weights to 4 bits as they are loaded")
	flag.IntVar(&o.cacheTokens, "cache", 4096, "how many `tokens` the cache holds, for all prompts together")
	flag.IntVar(&o.newTokens, "n", 256, "the most `tokens` to add to each prompt")
	flag.Float64Var(&o.temperature, "temperature", 0.7, "0 always takes the likeliest token")
	flag.IntVar(&o.chunkTokens, "chunk", 4096, "the most `tokens` of a prompt that one run takes")
	flag.IntVar(&o.topK, "top-k", 50, "draw among so many of the likeliest tokens; 0 is all")
	flag.Float64Var(&o.topP, "top-p", 0.9, "and among the fewest of those that have this share of the probability")
	flag.Int64Var(&o.seed, "seed", 0, "of the draws")
	flag.Parse()
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, flag.Args(), os.Stdout)
	stop()
	if err != nil {
		log.Fatal("llm: ", err)
	}
}

func run(ctx context.Context, o options, prompts []string, out io.Writer) (err error) {
	if o.folder == "" || len(prompts) == 0 {
		return errors.New("give a checkpoint's folder with -model, and then one or more prompts")
	}
	words, err := readTokenizer(o.folder)
	if err != nil {
		return err
	}
	g, err := newGenerator(ctx, o, len(prompts))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.close()) }()

	encoded := make([][]int, len(prompts))
	for i, prompt := range prompts {
		encoded[i] = words.encode(prompt)
	}
	// The first sequence is streamed, and the others follow it when all have ended.
	later := make([]strings.Builder, len(prompts))
	fmt.Fprint(out, prompts[0])
	err = g.generate(ctx, encoded, o.newTokens, func(sequence, token int) {
		if sequence == 0 {
			fmt.Fprint(out, words.decode(token))
		} else {
			later[sequence].WriteString(words.decode(token))
		}
	})
	fmt.Fprintln(out)
	for i := 1; i < len(prompts); i++ {
		fmt.Fprintf(out, "\n%s%s\n", prompts[i], later[i].String())
	}
	return err
}
