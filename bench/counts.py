"""Prints the instruction counts of our AMD mainloops beside Triton's, and AITER's, as a Markdown table.

These are counts and not times. It needs Triton and hipRTC, and no GPU. For gfx950, hipRTC must be that of ROCm 7.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton_kernels

WORKLOADS = Path(__file__).parent.parent / "testdata" / "workloads" / "full"

# In a checkout of ROCm/aiter, below hsa/CHIP. The first that matches is taken.
AITER_FILES = {
    "attn_causal_gqa": ["fmha_v3_fwd/**/fwd_hd128_bf16_causal_rtne.co", "fmha_v3_fwd/fwd_hd128_bf16_causal.co"],
    "attn_bwd": ["fmha_v3_bwd/bwd_hd128_bf16_causal_a32_rtne.co", "fmha_v3_bwd/bwd_hd128_bf16_causal_a32_psskddv.co"],
}


def inspect(hipdnnc: str, data: bytes, *flags: str) -> list[dict[str, Any]]:
    """Returns the kernels of a graph or a code object."""
    command = [hipdnnc, "inspect", "-", "--json", *flags]
    report = json.loads(subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout)
    return list(report.get("launches") or report["code_objects"][0]["kernels"])


def mainloops(maker: str, kernel: dict[str, Any]) -> list[dict[str, float]]:
    """The loops that load a tile. Of a peer's, only that with the fewest vector instructions, which has no mask."""
    loops = [loop for loop in kernel.get("loops", []) if loop["global"] > 0]
    return loops if maker == "ours" else sorted(loops, key=lambda loop: float(loop["vector"]))[:1]


def peers(chip: str, workload: str, aiter: Path | None) -> Iterator[tuple[str, bytes]]:
    if workload in ("linear_bias_gelu", "gemm_4096"):
        yield "Triton", triton_kernels.compile_gemm(chip, b_along_k=workload == "linear_bias_gelu")
    elif workload == "attn_causal_gqa":
        yield "Triton", triton_kernels.compile_attention(chip)
    if aiter:
        files = [
            file for pattern in AITER_FILES.get(workload, []) for file in sorted(aiter.glob(f"hsa/{chip}/{pattern}"))
        ]
        if files:
            yield "AITER", files[0].read_bytes()


def rows(chip: str, workload: str, hipdnnc: str, aiter: Path | None) -> Iterator[str]:
    graph = (WORKLOADS / f"{workload}.json").read_bytes()
    makers = [("ours", inspect(hipdnnc, graph, "--arch", chip))]
    makers += [(name, inspect(hipdnnc, code, "--arch", chip)) for name, code in peers(chip, workload, aiter)]
    for maker, kernels in makers:
        for kernel in kernels:
            for loop in mainloops(maker, kernel):
                counts = " | ".join(f"{loop[kind]:.2f}" for kind in ("vector", "lds", "global"))
                rest = f"{loop['load_to_wait']:.0%} | {kernel['vgprs']} | {kernel['scratch_bytes']}"
                yield f"| {chip} | `{workload}` | {maker} | {counts} | {rest} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hipdnnc", default="bin/hipdnnc")
    parser.add_argument("--aiter", type=Path, help="a checkout of ROCm/aiter")
    parser.add_argument("--chips", nargs="+", default=["gfx942", "gfx950", "gfx1201"])
    args = parser.parse_args()
    if args.aiter and not (args.aiter / "hsa").is_dir():
        parser.error(f"{args.aiter} has no folder named hsa")
    print("| Chip | Workload | Kernel | Vector | LDS | Global | Load to wait | Registers | Scratch |")
    print("|---|---|---|---:|---:|---:|---:|---:|---:|")
    for chip in args.chips:
        for workload in ("linear_bias_gelu", "gemm_4096", "conv3x3_bias_relu", "attn_causal_gqa", "attn_bwd"):
            for row in rows(chip, workload, args.hipdnnc, args.aiter):
                print(row, flush=True)


if __name__ == "__main__":
    main()
