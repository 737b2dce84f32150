"""Times an LSTM beside cuDNN's, and the gated delta rule beside its chunked form under torch.compile.

It writes the graphs to FOLDER, and with --hipdnnc times them. Our causal attention of the delta rule's size, and a copy
of a decoding step's state, are there to compare with.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import peer
import torch
import workloads
from builder import Graph
from torch import Tensor

STEPS, LSTM_BATCH, LSTM_WIDTH = 500, 16, 256
TOKENS, HEADS, HEAD_SIZE, DECODING_BATCH, CHUNK = 8192, 32, 128, 64, 64


def delta_rule(g: Graph, kind: str, tokens: int, sequences: int) -> None:
    """With a token for each sequence, it is a decoding step, which updates its state in place."""
    inputs = {name: g.input(name, [tokens, HEADS, HEAD_SIZE]) for name in "qkv"}
    inputs["g"] = g.input("g", [tokens, HEADS, *[HEAD_SIZE] * (kind == "Kda")], dtype="float")
    inputs["beta"] = g.input("beta", [tokens, HEADS])
    inputs["cu_seqlens"] = g.input("cu_seqlens", [sequences + 1], dtype="int32")
    inputs["a_log"] = g.input("a_log", [HEADS], dtype="float")
    outputs = {"o": g.result("o", [tokens, HEADS, HEAD_SIZE])}
    if is_step := tokens == sequences:
        dims = [sequences, HEADS, HEAD_SIZE, HEAD_SIZE]
        inputs["initial_state"] = g.input("state", dims, dtype="float")
        outputs["final_state"] = g.result("next_state", dims, dtype="float")
        outputs["final_state"]["replaces_tensor_uid"] = inputs["initial_state"]["uid"]
    g.node(kind, inputs, outputs, output_final_state=is_step, use_qk_l2norm=True, use_beta_sigmoid=True, safe_gate=True)


def lstm() -> tuple[torch.nn.LSTM, Tensor]:
    return torch.nn.LSTM(LSTM_WIDTH, LSTM_WIDTH).eval(), torch.randn(STEPS, LSTM_BATCH, LSTM_WIDTH)


def write_graphs(folder: Path) -> None:
    for kind in ("Gdn", "Kda"):
        workloads.write(folder / f"{kind.lower()}_prefill.json", delta_rule, "bfloat16", (kind, TOKENS, 1))
        step = (kind, DECODING_BATCH, DECODING_BATCH)
        workloads.write(folder / f"{kind.lower()}_step.json", delta_rule, "bfloat16", step)
    size = (1, HEADS, HEADS, TOKENS, TOKENS, HEAD_SIZE, "causal")
    workloads.write(folder / "attention.json", workloads.attention, "bfloat16", size)
    model, x = lstm()
    torch.onnx.export(model, (x,), folder / "lstm.onnx", dynamo=False)


def prepare_chunks(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    """What the scan needs of each chunk, after "Gated Delta Networks" (Yang, Kautz and Hatamizadeh, 2024), section 3.3.

    The arguments have the axes heads, chunks, tokens and channels.
    """
    q, k = (torch.nn.functional.normalize(x.float(), dim=-1) for x in (q, k))
    decay, beta = -torch.nn.functional.softplus(g).cumsum(2), beta.float().sigmoid()
    between, narrow = (decay - decay.mT).tril().exp().tril(), v.dtype
    lower = (k.to(narrow) @ k.to(narrow).mT * between * beta).tril(-1)
    identity = torch.eye(CHUNK, device=q.device)
    inverse = torch.linalg.solve_triangular(lower + identity, identity, upper=False, unitriangular=True).to(narrow)
    u, w = inverse @ (v * beta).to(narrow), inverse @ (k * beta * decay.exp()).to(narrow)
    scores, last = (q.to(narrow) @ k.to(narrow).mT * between).to(narrow), decay[:, :, -1:]
    return u, w, scores, (q * decay.exp()).to(narrow), (k * (last - decay).exp()).to(narrow), last.exp()


def scan_chunk(state: Tensor, *chunk: Tensor) -> tuple[Tensor, Tensor]:
    u, w, scores, q, k, decay = chunk
    new = u - w @ state.to(u.dtype)
    return state * decay + k.mT @ new, (q @ state.to(u.dtype) + scores @ new) * HEAD_SIZE**-0.5


def chunked_peer() -> Callable[[], Tensor]:
    """Each round of the scan is compiled once, and replayed with the rest from one captured graph."""
    dims = (HEADS, TOKENS // CHUNK, CHUNK)
    q, k, v = torch.randn(3, *dims, HEAD_SIZE, dtype=torch.bfloat16, device="cuda")
    g, beta = torch.randn(2, *dims, 1, device="cuda")
    prepare, scan = torch.compile(prepare_chunks, dynamic=False), torch.compile(scan_chunk, dynamic=False)

    def run() -> Tensor:
        state, outputs = torch.zeros(HEADS, HEAD_SIZE, HEAD_SIZE, device="cuda"), []
        for chunk in zip(*(x.unbind(1) for x in prepare(q, k, v, g, beta)), strict=True):
            state, o = scan(state, *chunk)
            outputs.append(o)
        return torch.stack(outputs, 1)

    return run


@torch.no_grad()
def time_peers() -> dict[str, float]:
    torch.backends.cudnn.allow_tf32 = False
    torch.cuda.set_stream(torch.cuda.Stream())
    model, x = (part.cuda() for part in lstm())
    state = torch.randn(DECODING_BATCH, HEADS, HEAD_SIZE, HEAD_SIZE, device="cuda")
    times = {"cudnn_lstm": peer.time_us(lambda: model(x)), "state_copy": peer.time_us(lambda: state.neg_())}
    model, x = model.half(), x.half()
    return times | {"cudnn_lstm_half": peer.time_us(lambda: model(x)), "chunked": peer.time_us(chunked_peer())}


def time_ours(hipdnnc: str, folder: Path) -> dict[str, float]:
    def bench(*words: object) -> dict[str, float]:
        timings = json.loads(subprocess.check_output([hipdnnc, "bench", "--json", *map(str, words)]))
        return {t["name"]: t["time_us"] for t in timings}

    model = folder / "lstm.onnx"
    return bench(model, *sorted(folder.glob("*.json"))) | {"lstm_half": bench(model, "--precision=half")["lstm"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hipdnnc")
    args = parser.parse_args()
    write_graphs(args.folder)
    if args.hipdnnc:
        for name, time_us in (time_peers() | time_ours(args.hipdnnc, args.folder)).items():
            print(f"{name:18}{time_us:10.1f} us")


if __name__ == "__main__":
    main()
