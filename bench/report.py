"""Turns what `peer.py --save` wrote into the table and the chart in docs/performance.md. Needs only the standard library."""

from __future__ import annotations

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any

Row = dict[str, Any]
GROUPS = ("memory", "matmul", "conv", "attention")


def useful_flops(path: Path) -> tuple[float, bool]:
    """Counts the multiplications and additions of a graph's products, but for masked scores, and says whether they are in float."""
    graph = json.loads(path.read_text())
    dims = {t["uid"]: t["dims"] for t in graph["tensors"]}
    total = 0.0
    for node in graph["nodes"]:
        fields = node | node["inputs"] | node["outputs"] | node.get("attributes", {}) | node.get("parameters", {})
        d = {key.removesuffix("_tensor_uid"): dims[uid] for key, uid in fields.items() if key.endswith("_tensor_uid")}
        if node["type"].startswith("Matmul"):
            total += 2 * math.prod(d["c"]) * d["a"][-1]
        elif node["type"].startswith("Convolution"):
            total += 2 * math.prod(d.get("y") or d["dy"]) * math.prod((d.get("w") or d["dw"])[1:])
        elif node["type"].startswith("Sdpa"):
            products = 5 if "Backward" in node["type"] else 2
            total += 2 * products * math.prod(d["q"]) * d["k"][2] / (2 if fields.get("causal_mask") else 1)
    return total, graph["io_data_type"] == "float"


def ratio(row: Row) -> float:
    return float(min(row["peers"].values()) / row["ours"]["time_us"])


def table(rows: dict[str, Row], graphs: Path, rates: list[float]) -> str:
    lines = [
        "| Workload | Launches | Peer, µs | Ours, µs | Speed-up | Share of the limit |",
        "|---|---:|---:|---:|---:|---:|",
    ]
    for group in GROUPS:
        own = {name: row for name, row in rows.items() if row["group"] == group}
        for name, row in own.items():
            flops, single = useful_flops(graphs / f"{name}.json")
            ours, arithmetic = row["ours"]["time_us"], flops / rates[single] / 1e6
            share = (
                f"{max(arithmetic, row['copy_us']) / ours:.0%} of {'peak' if arithmetic > row['copy_us'] else 'copy'}"
            )
            peer = min(row["peers"].values())
            lines.append(
                f"| `{name}` | {row['ours']['launches']} | {peer:.1f} | {ours:.1f} | {ratio(row):.2f} | {share} |"
            )
        mean = statistics.geometric_mean(map(ratio, own.values()))
        lines.append(f"| **{group}**, geometric mean | | | | **{mean:.2f}** | |")
    mean = statistics.geometric_mean(map(ratio, rows.values()))
    return "\n".join([*lines, f"| **all**, geometric mean | | | | **{mean:.2f}** | |"])


def chart(rows: dict[str, Row]) -> str:
    """Bars start at a ratio of 1, on a logarithmic scale, so that a loss is as long as the same win."""
    middle, octave, pitch, y = 330, 300, 15, 30
    parts = [
        f'<text x="{middle}" y="16" text-anchor="middle">slower than the peer \u2190 1 \u2192 faster than the peer</text>'
    ]
    for group in GROUPS:
        y += pitch
        parts.append(f'<text x="8" y="{y}" font-weight="bold">{group}</text>')
        for name in sorted(
            (name for name in rows if rows[name]["group"] == group), key=lambda name: -ratio(rows[name])
        ):
            y += pitch
            value = ratio(rows[name])
            end = middle + octave * math.log2(value)
            colour, anchor, gap = ("#2b6cb0", "start", 4) if value >= 1 else ("#c05621", "end", -4)
            parts += [
                f'<text x="20" y="{y}">{name}</text>',
                f'<rect x="{min(middle, end):.1f}" y="{y - 10}" width="{abs(end - middle):.1f}" height="11" fill="{colour}"/>',
                f'<text x="{end + gap:.1f}" y="{y}" text-anchor="{anchor}">{value:.2f}</text>',
            ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y + 12}" font-family="sans-serif" font-size="12">'
    frame = f'<rect width="100%" height="100%" fill="white"/><path d="M{middle} 24V{y + 4}" stroke="#444"/>'
    return "\n".join([head, frame, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--graphs", type=Path, default=Path("testdata/workloads/full"))
    parser.add_argument(
        "--tflops", type=float, nargs=2, default=[989, 67], help="the peak rates in 16 bits and in float"
    )
    parser.add_argument("--chart", type=Path, help="write the chart here, as SVG")
    args = parser.parse_args()
    rows = json.loads(args.figures.read_text())["workloads"]
    if wrong := [name for name, row in rows.items() if not row["ours"]["verified"]]:
        raise SystemExit(f"not verified: {', '.join(wrong)}")
    print(table(rows, args.graphs, args.tflops))
    if args.chart:
        args.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
