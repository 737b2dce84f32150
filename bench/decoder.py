"""Writes one decoding step of a Llama-3.2-1B-sized decoder over 1,024 cached tokens, as OUT/model/decoder_step.json.

It has no rotary embedding and does not write the cache.
"""

import sys
from pathlib import Path

from builder import Graph, Tensor
from workloads import TRANSPOSED, write

LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, WORDS, CACHED = 16, 2048, 8192, 32, 8, 128256, 1024


def step(g: Graph, layers: int, width: int, hidden: int, heads: int, shared: int, words: int, past: int) -> None:
    size = width // heads

    def norm(x: Tensor, name: str) -> Tensor:
        y = g.temp(x["dims"], g.dtype)
        inputs = {"x": x, "scale": g.input(name, [1, width]), "epsilon": epsilon}
        g.node("RMSNorm", inputs, {"y": y}, forward_phase="INFERENCE")
        return y

    def linear(x: Tensor, name: str, n: int) -> Tensor:
        return g.matmul(x, g.input(name, [x["dims"][1], n], TRANSPOSED))

    def reshape(x: Tensor, dims: list[int]) -> Tensor:
        y = g.temp(dims, g.dtype)
        g.node("Reshape", {"x": x}, {"y": y})["type"] = "ext.Reshape"
        return y

    x, epsilon = g.input("x", [1, width]), g.scalar("epsilon", 1e-5)
    for n in range(layers):
        h = norm(x, f"norm_a{n}")
        g.output(f"new_kv{n}", linear(h, f"w_kv{n}", 2 * shared * size))
        q, o = reshape(linear(h, f"w_q{n}", width), [1, heads, 1, size]), g.temp([1, heads, 1, size], g.dtype)
        cache = {role: g.input(f"{role}{n}", [1, shared, past, size]) for role in "kv"}
        g.node("Sdpa", {"q": q} | cache, {"o": o}, attributes={"attn_scale_value": size**-0.5})
        x = g.pointwise("add", x, linear(reshape(o, [1, width]), f"w_o{n}", width), dtype=g.dtype)
        h = norm(x, f"norm_b{n}")
        gate = g.pointwise("swish_fwd", linear(h, f"w_gate{n}", hidden))
        h = g.pointwise("mul", gate, linear(h, f"w_up{n}", hidden), dtype=g.dtype)
        x = g.pointwise("add", x, linear(h, f"w_down{n}", width), dtype=g.dtype)
    g.output("logits", linear(norm(x, "norm"), "w_head", words))


if __name__ == "__main__":
    size = (LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, WORDS, CACHED)
    write(Path(sys.argv[1]) / "model" / "decoder_step.json", step, "bfloat16", size)
