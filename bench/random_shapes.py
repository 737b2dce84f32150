"""Writes graphs of the field set's families at random shapes, as OUT/<group>/<name>.json, for field_peer.py.

A sample on which heuristics have been adjusted cannot judge them, so take a new seed for that.
"""

from __future__ import annotations

import argparse
import math
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import field
import workloads as w
from workloads import BF16, F16, F32

Builder = Callable[..., None]
# A name, a builder, a data type and the builder's arguments.
Drawn = tuple[str, Builder, str, tuple[Any, ...]]
# Larger graphs would show nothing new, and smaller ones only the time of a launch.
LEAST_PRODUCTS, MOST_PRODUCTS = 1 << 27, 1 << 37
LEAST_ELEMENTS, MOST_ELEMENTS = 1 << 20, 1 << 27


class Sampler(random.Random):
    def size(self, least: int, most: int, multiple: int = 1) -> int:
        """Even on a logarithmic scale."""
        return max(round(least * (most / least) ** self.random() / multiple), 1) * multiple

    def width(self, least: int, most: int) -> int:
        """Models mostly have widths that are multiples of 64 or more."""
        return self.size(least, most, self.choice([8, 32, 64, 64, 128, 128]))

    def half(self) -> str:
        return self.choice([F16, BF16])

    def matmul(self) -> Drawn | None:
        m, k, n = self.size(64, 65536), self.width(64, 16384), self.width(64, 16384)
        kinds: dict[str, Builder] = {
            "gemm": w.gemm,
            "linear": field.linear,
            "gelu": w.linear_bias_gelu,
            "gated": w.swiglu_mlp,
        }
        name, build = self.choice(list(kinds.items()))
        dtype = self.choice([F16, F16, BF16, BF16, F32])
        if self.random() < 0.2:
            name, build, (m, k) = "wgrad", partial(w.gemm, a=w.TRANSPOSED), (k, m)
        most = MOST_PRODUCTS // (8 if dtype == F32 else 1)
        return (name, build, dtype, (m, k, n)) if LEAST_PRODUCTS <= m * k * n <= most else None

    def decode(self) -> Drawn | None:
        if self.random() < 0.5:
            kinds: dict[str, Builder] = {"gemv": field.linear, "norm_gemv": field.norm_linear}
            name, build = self.choice(list(kinds.items()))
            return name, build, self.half(), (self.size(1, 64), self.width(1024, 16384), self.width(1024, 32768))
        batch, heads, keys, d = self.size(1, 128), self.size(1, 16), self.size(256, 32768), self.choice([64, 128])
        size: tuple[Any, ...] = (batch, heads * self.choice([1, 4, 8]), heads, 1, keys, d, d, {})
        fits = LEAST_ELEMENTS <= batch * heads * keys * d <= MOST_ELEMENTS
        return ("decode", field.attention, self.half(), size) if fits else None

    def narrow(self) -> Drawn | None:
        m, k, n = self.size(1, 8192), self.size(1024, 8192, 256), self.size(1024, 16384, 128)
        codes = self.choice(["int4", "int8", "fp8_e4m3"])
        if m * k * n > MOST_PRODUCTS:
            return None
        if codes == "int4" or codes == "int8" and m <= 32:
            return f"{codes}_weights", field.quantised, BF16, (m, k, n, codes, 128)
        return codes, field.narrow_gemm, BF16, (m, k, n, codes)

    def attention(self) -> Drawn | None:
        batch, heads, length = self.size(1, 64), self.size(1, 16), self.size(64, 8192)
        group, d, causal = self.choice([1, 1, 2, 4]), self.choice([64, 64, 80, 96, 128, 128]), self.random() < 0.5
        if not LEAST_PRODUCTS <= batch * heads * group * length * length * d <= MOST_PRODUCTS // 2:
            return None
        if self.random() < 0.3:
            return "attn_bwd", field.attention_bwd, self.half(), (batch, heads * group, heads, length, d, causal)
        size = (batch, heads * group, heads, length, length, d, d, field.CAUSAL if causal else {})
        return "attn", field.attention, self.half(), size

    def conv(self) -> Drawn | None:
        batch, c, k, side = self.size(1, 128), self.size(16, 1024, 16), self.size(32, 1024, 32), self.size(7, 224)
        window, stride, of = self.choice([1, 3, 3]), self.choice([1, 1, 1, 2]), self.choice(["y", "y", "dx", "dw"])
        dtype, options, groups = self.choice([F16, F16, BF16, F32]), self.choice(["", "", "first"]), 1
        products, least = batch * c * k * (side * window // stride) ** 2, LEAST_PRODUCTS
        if self.random() < 0.15:
            k, groups, window, least = c, c, self.choice([3, 5, 7]), 0
        if not least <= products <= MOST_PRODUCTS // (8 if dtype == F32 else 1):
            return None
        size = (of, [batch, c, side, side], k, window, stride, groups, options)
        fits = LEAST_ELEMENTS // 4 <= batch * max(c, k) * side * side <= MOST_ELEMENTS
        return (f"conv_{of}", field.conv, dtype, size) if fits else None

    def memory(self) -> Drawn | None:
        rows = [w.bias_gelu, w.swiglu, w.column_sum, w.softmax, w.add_rmsnorm, w.layernorm, w.layernorm_bwd]
        images = [w.batchnorm_train_relu, w.batchnorm_bwd, w.bn_add_relu_nchw, w.maxpool, w.to_channels_last]
        builders: list[Any] = [*rows, field.transpose, *images]
        build = self.choice(builders)
        size: tuple[int, ...] = (self.size(16, 262144), self.width(64, 32768))
        elements = math.prod(size)
        if build in images:
            size = (self.size(1, 256), self.size(16, 2048, 16), self.size(7, 224))
            elements = math.prod(size) * size[-1]
        dtype = self.choice([F16, BF16, F32])
        return (build.__name__, build, dtype, size) if LEAST_ELEMENTS <= elements <= MOST_ELEMENTS // 2 else None


# As many in 20 as the field set and the workloads have together.
SHARES = {"matmul": 3, "decode": 2, "narrow": 2, "attention": 3, "conv": 5, "memory": 5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=100)
    args = parser.parse_args()
    sampler, groups = Sampler(args.seed), [group for group, share in SHARES.items() for _ in range(share)]
    for number in range(args.count):
        group, drawn = groups[number % len(groups)], None
        while drawn is None:
            drawn = getattr(sampler, group)()
        name, build, dtype, size = drawn
        w.write(args.out / group / f"{name}_{number}.json", build, dtype, size)
        print(f"{name}_{number}", dtype, *size)


if __name__ == "__main__":
    main()
