"""Times one plan with run-time sizes against a compile of each size, and against torch.compile(dynamic=True).

FOLDER holds bert_base.onnx and resnet50.onnx, from `models.py FOLDER bert_base resnet50 --length 64`.
Results are not verified here; `hipdnnc verify` does that for a plan's whole ranges.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workloads
from builder import Graph

Sizes = dict[str, int]
Ranges = dict[str, tuple[int, int]]
Row = dict[str, Any]

MODELS: dict[str, Ranges] = {
    "bert_base": {"batch": (1, 64), "seq": (1, 512)},
    "resnet50": {"batch": (1, 64), "height": (64, 1024), "width": (64, 1024)},
}
LAYERS: dict[str, tuple[Ranges, Callable[[Graph, int], None]]] = {
    "linear": ({"rows": (1, 8192)}, lambda g, rows: workloads.linear_bias_gelu(g, rows, 1024, 4096)),
    "attention": ({"rows": (1, 4096)}, lambda g, rows: workloads.attention(g, 2, 32, 8, rows, rows, 128, "causal")),
}
MARKER = 7919  # a prime that stands for the size, and divides no other length


def spread(ranges: Ranges, count: int) -> list[Sizes]:
    """Both ends, and sizes between that cover each range evenly on a logarithmic scale. Every other one is odd."""
    seeded, columns = random.Random(1), {}
    for name, (least, most) in ranges.items():
        steps = list(range(1, count - 1))
        seeded.shuffle(steps)
        inner = [round(least * math.pow(most / least, step / (count - 1))) for step in steps]
        columns[name] = [least, *(min(n | i % 2, most) for i, n in enumerate(inner)), most]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def dim_flags(sizes: Sizes) -> list[str]:
    return [f"--dim={name}={value}" for name, value in sizes.items()]


def write_layer(name: str, rows: int | None, folder: Path) -> Path:
    """Without rows, they are a run-time size."""
    ranges, build = LAYERS[name]
    build(g := Graph(), rows or MARKER)
    graph = g.json(name)
    if rows is None:
        graph["ext.dims"] = [{"name": "rows", "min": ranges["rows"][0], "max": ranges["rows"][1]}]
        for t in graph["tensors"]:
            for key in ("dims", "strides"):
                t[key] = [n if n % MARKER else f"{n // MARKER} * rows" for n in t[key]]
    path = folder / f"{name}.{rows}.json"
    path.write_text(json.dumps(graph))
    return path


@dataclass
class Ours:
    """Runs hipdnnc for one model or layer, with a cache of its own."""

    args: argparse.Namespace
    name: str
    scratch: Path

    def run(self, *words: object) -> bytes:
        env = os.environ | {"HIPDNN_CACHE_DIR": str(self.scratch / "cache"), "CUDA_CACHE_DISABLE": "1"}
        return subprocess.check_output([self.args.hipdnnc, *map(str, words)], env=env)

    def source(self, sizes: Sizes | None) -> list[object]:
        if self.name in LAYERS:
            return [write_layer(self.name, sizes["rows"] if sizes else None, self.scratch)]
        ranges = [f"--dim={name}={least}..{most}" for name, (least, most) in MODELS[self.name].items()]
        return [self.args.folder / f"{self.name}.onnx", "--precision=half", *(dim_flags(sizes) if sizes else ranges)]

    def compile(self, sizes: Sizes | None) -> tuple[Path, float]:
        """Returns the plan and the seconds that it took."""
        stem = "x".join(map(str, sizes.values())) if sizes else "ranged"
        plan, start = self.scratch / f"{stem}.plan", time.perf_counter()
        self.run("compile", *self.source(sizes), "--arch", self.args.arch, "-o", plan)
        return plan, time.perf_counter() - start

    def time_us(self, *words: object) -> list[float]:
        timings = json.loads(self.run("bench", *words, "--device", self.args.device, "--verify=false", "--json"))
        return [t["time_us"] for t in timings]

    def measure(self, sizes: list[Sizes]) -> Row:
        ranged, ranged_s = self.compile(None)
        self.run("cache", "clear")
        fixed_s = self.compile(sorted(sizes, key=lambda s: math.prod(s.values()))[len(sizes) // 2])[1]
        distinct = [dict(items) for items in dict.fromkeys(tuple(s.items()) for s in sizes)]
        with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
            plans = [plan for plan, _ in pool.map(self.compile, distinct)]
        return {
            "sizes": distinct,
            "compile_ratio": ranged_s / fixed_s,
            "fixed_us": self.time_us(*plans),
            "ranged_us": [self.time_us(ranged, *dim_flags(each))[0] for each in distinct],
        }


def peer_us(name: str, sizes: list[Sizes]) -> list[float]:
    import torch
    from models import build
    from peer import time_us

    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    model = build(name, small=False)[0].cuda().half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    compiled = torch.compile(model, dynamic=True)

    def at(size: Sizes) -> float:
        if "seq" in size:
            ones = torch.ones(size["batch"], size["seq"], dtype=torch.long, device="cuda")
            given = {"input_ids": ones, "attention_mask": ones.clone()}
        else:
            image = torch.randn(size["batch"], 3, size["height"], size["width"], dtype=torch.half, device="cuda")
            given = {"x": image.contiguous(memory_format=torch.channels_last)}
        return time_us(lambda: compiled(**given))

    with torch.no_grad():
        return [at(size) for size in sizes]


def report(name: str, row: Row) -> None:
    slowdowns = [ranged / fixed for ranged, fixed in zip(row["ranged_us"], row["fixed_us"], strict=True)]
    for size, ranged, slowdown in zip(row["sizes"], row["ranged_us"], slowdowns, strict=True):
        print(f"{name} {' '.join(f'{k}={v}' for k, v in size.items()):34}{ranged:10.1f} us {slowdown:5.2f}")
    summary = f"{name}: {statistics.geometric_mean(slowdowns):.3f} times the fixed time, at worst {max(slowdowns):.2f}"
    if "peer_us" in row:
        ratios = [peer / ours for peer, ours in zip(row["peer_us"], row["ranged_us"], strict=True)]
        summary += f"; {statistics.geometric_mean(ratios):.2f} times as fast as torch.compile"
    print(f"{summary}; compiles in {row['compile_ratio']:.1f} times as long", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(MODELS | LAYERS))
    parser.add_argument("--hipdnnc", default="hipdnnc")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=20, help="of sizes")
    parser.add_argument("--peer", action="store_true", help="time the models in PyTorch too")
    parser.add_argument("--save", type=Path, help="write the figures as JSON")
    args = parser.parse_args()
    rows = {}
    for name in args.names or [*LAYERS, *MODELS]:
        sizes = spread(MODELS[name] if name in MODELS else LAYERS[name][0], args.count)
        with tempfile.TemporaryDirectory() as scratch:
            rows[name] = row = Ours(args, name, Path(scratch)).measure(sizes)
        if args.peer and name in MODELS:
            row["peer_us"] = peer_us(name, row["sizes"])
        report(name, row)
        if args.save:
            args.save.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
