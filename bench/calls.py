"""Prints the microseconds that queueing one kernel takes from Python, as calls.c does for C. See README.md."""

import statistics
import time
from collections.abc import Callable

import hipdnn_go
import torch

ROUNDS, CALLS = 51, 500


def queueing_us(call: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
        torch.cuda.synchronize()
    return statistics.median(times)


def main() -> None:
    a, b, y = torch.randn(3, 64, device="cuda")
    g = hipdnn_go.Graph()
    g.output("y", g.input("a", [64]) + g.input("b", [64]))
    program = hipdnn_go.compile(g, "cuda")
    for name, call in {
        "output given": lambda: program(a=a, b=b, y=y),
        "output allocated": lambda: program(a=a, b=b),
        "torch.add, output given": lambda: torch.add(a, b, out=y),
    }.items():
        print(f"{name}: {queueing_us(call):.2f} us")


if __name__ == "__main__":
    main()
