"""Times a training step of GPT-2 under torch.compile, as BenchmarkGPT2Step in examples/train does ours.

The weights are floats under bfloat16 autocast, and the optimiser is PyTorch's fused AdamW. It needs a GPU.
"""

import gpt_peer
import torch
from torch_compile import median_us

LAYERS, WIDTH, HEAD_SIZE, CONTEXT, BATCH, VOCABULARY = 12, 768, 64, 1024, 16, 50257


def random_weights() -> dict[str, torch.Tensor]:
    dims: dict[str, list[int]] = {"embedding": [VOCABULARY, WIDTH], "positions": [CONTEXT, WIDTH]}
    norms = ["norm"]
    for layer in range(LAYERS):
        norms += [f"block{layer}.norm1", f"block{layer}.norm2"]
        for name, inputs, outputs in ("qkv", 1, 3), ("out", 1, 1), ("up", 1, 4), ("down", 4, 1):
            dims[f"block{layer}.{name}.weight"] = [inputs * WIDTH, outputs * WIDTH]
            dims[f"block{layer}.{name}.bias"] = [outputs * WIDTH]
    weights = {name: 0.02 * torch.randn(shape, device="cuda") for name, shape in dims.items()}
    for name in norms:
        weights |= {
            f"{name}.scale": torch.ones(WIDTH, device="cuda"),
            f"{name}.bias": torch.zeros(WIDTH, device="cuda"),
        }
    return {name: w.requires_grad_() for name, w in weights.items()}


def main() -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    weights, windows = random_weights(), torch.randint(256, (BATCH, CONTEXT + 1), device="cuda")
    optimizer = torch.optim.AdamW(weights.values(), lr=1e-4, fused=True, capturable=True)

    @torch.compile
    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            logits = gpt_peer.logits(weights, windows[:, :-1], HEAD_SIZE)
            return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    step()
    print(f"{median_us(step):.0f} us")


if __name__ == "__main__":
    main()
