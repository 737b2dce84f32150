"""Times torch.compile with our back end and with Inductor, in bfloat16, and prints a JSON line for each case.

Each back end runs in a process of its own with empty caches, so the first call is cold. It needs the wheel installed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import models
import torch

BACKENDS = ("inductor", "hipdnn")
TRAINED = ("resnet50", "bert_base", "vit_b16", "gpt2")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS, CALLS = 7, 10


def gpt2(small: bool) -> models.Model:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2} if small else {}
    config, length = GPT2Config(**sizes, use_cache=False), 24 if small else 512
    model = models.First(GPT2LMHeadModel(config))
    return model, lambda batch: {"input_ids": torch.randint(config.vocab_size, (batch, length))}


def seconds(call: Callable[[], Any], times: int = 1) -> float:
    wait = torch.cuda.synchronize if DEVICE == "cuda" else torch.cpu.synchronize
    wait()
    start = time.perf_counter()
    for _ in range(times):
        call()
    wait()
    return (time.perf_counter() - start) / times


def median_us(call: Callable[[], Any]) -> float:
    return 1e6 * statistics.median(seconds(call, CALLS) for _ in range(ROUNDS))


def step_of(name: str, backend: str, args: argparse.Namespace) -> Callable[[], None]:
    """A training step keeps float weights under autocast, and leaves the optimiser out, which is PyTorch's in both."""
    model, make_inputs = gpt2(args.small) if name == "gpt2" else models.build(name, args.small)
    dtype = torch.float32 if args.train else torch.bfloat16
    model = model.train(args.train).to(DEVICE, dtype, memory_format=torch.channels_last)
    inputs = {
        key: t.to(DEVICE, dtype, memory_format=torch.channels_last) if t.dim() == 4 else t.to(DEVICE)
        for key, t in make_inputs(args.batch).items()
    }

    @torch.compile(backend=backend)
    def forward() -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, args.train, cache_enabled=False):
            y = model(**inputs)
        if not args.train:
            return y
        rows = y.flatten(0, -2).float()
        return torch.nn.functional.cross_entropy(rows, torch.arange(len(rows), device=DEVICE) % rows.shape[1])

    def step() -> None:
        with torch.set_grad_enabled(args.train):
            result = forward()
        if args.train:
            model.zero_grad()
            result.backward()

    return step


def measure(name: str, backend: str, args: argparse.Namespace) -> dict[str, float]:
    step = step_of(name, backend, args)
    if DEVICE == "cpu":
        return {"first_call_s": seconds(step), "time_us": median_us(step)}
    with torch.cuda.stream(torch.cuda.Stream()):  # the default stream cannot be captured
        figures = {"first_call_s": seconds(step)}
        torch.cuda.reset_peak_memory_stats()
        figures |= {"time_us": median_us(step), "peak_bytes": torch.cuda.max_memory_allocated()}
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
            step()
        return figures | {"captured_us": median_us(captured.replay)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join([*models.MODELS, "gpt2"]))
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--small", action="store_true", help="few and narrow layers")
    parser.add_argument("--backend", help="measure only this one, in this process")
    args = parser.parse_args()
    for name in args.names or (TRAINED if args.train else models.MODELS):
        if args.backend:
            print(json.dumps(measure(name, args.backend, args)), flush=True)
            continue
        flags = [name, f"--batch={args.batch}", *(f"--{flag}" for flag in ("train", "small") if getattr(args, flag))]
        results = {}
        for backend in BACKENDS:
            with tempfile.TemporaryDirectory() as cache:
                cold = dict.fromkeys(("HIPDNN_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"), cache)
                command = [sys.executable, __file__, *flags, "--backend", backend]
                results[backend] = json.loads(subprocess.check_output(command, env=os.environ | cold).splitlines()[-1])
        ratios = {key: results["inductor"][key] / ours for key, ours in results["hipdnn"].items()}
        print(json.dumps({"model": name, **results, "inductor_over_ours": ratios}), flush=True)


if __name__ == "__main__":
    main()
