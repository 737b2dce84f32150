"""Writes 30 graphs with the shapes of public models, on which to compare the heuristics with tuning."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import workloads as w
from builder import Graph, channels_last


def conv(g: Graph, batch: int, channels: int, filters: int, side: int, window: int, stride: int) -> None:
    order = channels_last(4)
    x = g.input("x", [batch, channels, side, side], order)
    y = g.conv(x, g.input("w", [filters, channels, window, window], order), stride)
    g.output("y", g.pointwise("relu_fwd", y), order)


linear = partial(w.gemm, b=w.TRANSPOSED)
wgrad = partial(w.gemm, a=w.TRANSPOSED)

SHAPES: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "bert_qkv": (linear, (4096, 768, 2304)),
    "bert_up": (w.linear_bias_gelu, (4096, 768, 3072)),
    "bert_down": (linear, (4096, 3072, 768)),
    "bert_down_one": (linear, (128, 3072, 768)),
    "bert_wgrad": (wgrad, (768, 4096, 3072)),
    "vit_projection": (linear, (6304, 768, 768)),
    "vit_up_one": (w.linear_bias_gelu, (197, 768, 3072)),
    "gpt2_head": (linear, (256, 768, 50257)),
    "llama_qkv": (linear, (512, 4096, 6144)),
    "llama_down_decode": (linear, (8, 14336, 4096)),
    "llama_out_batch": (linear, (64, 4096, 4096)),
    "qwen_mlp": (w.swiglu_mlp, (1024, 896, 4864)),
    "whisper_up": (w.linear_bias_gelu, (1500, 1280, 5120)),
    "t5_scores": (w.gemm_batched, (48, 512, 64, 512)),
    "resnet_3x3_56": (conv, (32, 64, 64, 56, 3, 1)),
    "resnet_3x3_14": (conv, (32, 256, 256, 14, 3, 1)),
    "resnet_3x3_7": (conv, (32, 512, 512, 7, 3, 1)),
    "resnet_3x3_one": (conv, (1, 128, 128, 28, 3, 1)),
    "resnet_strided": (conv, (32, 128, 128, 56, 3, 2)),
    "resnet_reduce": (conv, (32, 1024, 256, 14, 1, 1)),
    "resnet_expand": (conv, (32, 64, 256, 56, 1, 1)),
    "mobilenet_expand": (conv, (32, 40, 240, 28, 1, 1)),
    "vgg_28": (conv, (8, 512, 512, 28, 3, 1)),
    "diffusion_64": (conv, (2, 320, 320, 64, 3, 1)),
    "bert_attention": (w.attention, (8, 12, 12, 512, 512, 64)),
    "vit_attention": (w.attention, (32, 12, 12, 197, 197, 64)),
    "gpt2_attention": (w.attention, (4, 12, 12, 1024, 1024, 64, "causal")),
    "llama_attention": (w.attention, (1, 32, 8, 1024, 1024, 128, "causal")),
    "llama_decode": (w.attention, (4, 32, 8, 1, 2048, 128)),
    "diffusion_cross": (w.attention, (2, 8, 8, 4096, 77, 40)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for name, (build, size) in SHAPES.items():
        w.write(out / f"{name}.json", build, w.F16, size)


if __name__ == "__main__":
    main()
