"""Times a decoder of Llama-3.2-1B's sizes under torch.compile, beside the benchmarks of examples/llm and decoder.py.

It is tuned by coordinate descent, has merged projections and a static cache, and is replayed as one captured graph. One
compiled layer serves all. It takes the greatest logit and does not sample. It needs a GPU.
"""

import argparse
from collections.abc import Callable

import peer
import torch
import torch._inductor.config as inductor
import torch.nn.functional as F
from decoder import CACHED, HEADS, HIDDEN, KEY_HEADS, LAYERS, WIDTH, WORDS
from torch import Tensor

HEAD_SIZE = WIDTH // HEADS
# name: the batch, the new tokens of each sequence, and the length of the cache with them
CASES = {"step": (1, 1, CACHED), "token": (1, 1, CACHED), "batch": (32, 1, CACHED), "prompt": (1, 2048, 2048)}


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    low, high = x.float().chunk(2, -1)
    cos, sin = turns
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(x.dtype)


def layer(x: Tensor, added: Tensor, w: dict[str, Tensor], turns: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the residual stream and what is still to be added. Without turns it is decoder.py's layer."""
    x, tokens = x + added, x.size(1)
    heads = F.linear(F.rms_norm(x, [WIDTH], w["norm"]), w["qkv"]).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)
    q, k, v = heads.split([HEADS, KEY_HEADS, KEY_HEADS], 1)
    if turns is not None:
        q, w["k"][:, :, -tokens:], w["v"][:, :, -tokens:] = rotate(q, turns), rotate(k, turns), v
    mixed = F.scaled_dot_product_attention(q, w["k"], w["v"], is_causal=tokens > 1, enable_gqa=True)
    x = x + F.linear(mixed.transpose(1, 2).flatten(2), w["out"])
    gate, up = F.linear(F.rms_norm(x, [WIDTH], w["norm2"]), w["gate_up"]).chunk(2, -1)
    return x, F.linear(F.silu(gate) * up, w["down"])


def head(x: Tensor, added: Tensor, scale: Tensor, embedding: Tensor) -> Tensor:
    return F.linear(F.rms_norm(x[:, -1] + added[:, -1], [WIDTH], scale), embedding)


def model(case: str) -> Callable[[], Tensor]:
    def random(*dims: int) -> Tensor:
        return torch.randn(dims, dtype=torch.bfloat16, device="cuda") * dims[-1] ** -0.5

    batch, tokens, length = CASES[case]
    dims = {"qkv": ((HEADS + 2 * KEY_HEADS) * HEAD_SIZE, WIDTH), "out": (WIDTH, WIDTH), "down": (WIDTH, HIDDEN)}
    dims |= {"gate_up": (2 * HIDDEN, WIDTH)}
    layers = [
        {name: random(*shape) for name, shape in dims.items()}
        | {name: random(batch, KEY_HEADS, length, HEAD_SIZE) for name in "kv"}
        | {name: 1 + random(WIDTH) for name in ("norm", "norm2")}
        for _ in range(LAYERS)
    ]
    embedding, (first, zeros) = random(WORDS, WIDTH), random(2, batch, tokens, WIDTH).unbind()
    first, zeros = first.clone(), torch.zeros_like(zeros)
    turns = None if case == "step" else torch.rand(2, tokens, HEAD_SIZE // 2, device="cuda")
    fast_layer, fast_head = torch.compile(layer, dynamic=False), torch.compile(head, dynamic=False)

    def run() -> Tensor:
        x, added = first, zeros
        for weights in layers:
            x, added = fast_layer(x, added, weights, turns)
        logits = fast_head(x, added, layers[0]["norm"], embedding)
        return logits if case == "step" else logits.argmax(-1)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    inductor.coordinate_descent_tuning = True
    torch.cuda.set_stream(torch.cuda.Stream())
    with torch.no_grad():
        for case in parser.parse_args().cases or CASES:
            print(f"{case:8}{peer.time_us(model(case)):10.1f} us", flush=True)


if __name__ == "__main__":
    main()
