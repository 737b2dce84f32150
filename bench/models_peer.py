"""Times the models that models.py has exported, in half precision, beside PyTorch. See README.md."""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import torch
from models import MODELS, build
from peer import time_us
from safetensors.torch import load_file

Row = dict[str, Any]
# A child's peak includes that of its parent, so a small process stands between PyTorch and the command.
MEASURED = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print("", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def error(got: torch.Tensor, stem: Path) -> float:
    """The root mean square of the differences from ONNX Runtime in float, over that of its results."""
    want = load_file(f"{stem}.outputs")["y"]
    return float((got.float().cpu() - want).norm() / want.norm())


def peer(folder: Path, name: str, batch: int, together: Barrier, alone: Lock) -> Row:
    """Each case has a process. They compile at once, but have the GPU to themselves whenever they time it."""
    torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    stem = folder / f"{name}.{batch}"
    try:
        model = build(name, small=False)[0].cuda().half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        given = {
            key: t.cuda().half().contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t.cuda()
            for key, t in load_file(f"{stem}.inputs").items()
        }
        compiled = torch.compile(model, dynamic=False)
        with torch.no_grad():
            together.wait()
            with alone:
                row = {"peer_error": error(model(**given), stem), "eager_us": time_us(lambda: model(**given))}
            together.wait()
            compiled(**given)
            together.wait()
            with alone:
                return row | {"compiled_us": time_us(lambda: compiled(**given))}
    except BaseException:
        together.abort()
        raise


def ours(hipdnnc: str, folder: Path, name: str, batch: int) -> Row:
    stem, row = folder / f"{name}.{batch}", {}
    with tempfile.TemporaryDirectory() as scratch:

        def run(*args: str) -> tuple[bytes, float, float]:
            """Returns the output, the seconds, and the most megabytes that one of its processes held."""
            start, env = time.perf_counter(), os.environ | {"HIPDNN_CACHE_DIR": scratch, "CUDA_CACHE_DISABLE": "1"}
            output = subprocess.check_output([sys.executable, "-Sc", MEASURED, hipdnnc, *args], env=env)
            output, _, kibibytes = output.rpartition(b" ")
            return output, time.perf_counter() - start, int(kibibytes) * 1024 / 1e6

        plan, result = f"{scratch}/model.plan", f"{scratch}/y.safetensors"
        source = [str(folder / f"{name}.onnx"), "--dim", f"batch={batch}", "--precision", "half"]
        _, row["cold_s"], row["host_mb"] = run("compile", *source, "--arch", "sm_90", "-o", plan)
        row["warm_s"] = run("compile", *source, "--arch", "sm_90", "-o", plan)[1]
        run("run", plan, "--inputs", f"{stem}.inputs", "--outputs", result)
        timing = json.loads(run("bench", plan, "--verify=false", "--json")[0])[0]
        return row | timing | {"error": error(load_file(result)["y"], stem)}


COLUMNS = {
    "Launches": "{launches}",
    "Eager, µs": "{eager_us:.0f}",
    "Compiled, µs": "{compiled_us:.0f}",
    "Ours, µs": "{time_us:.0f}",
    "Ratio": "{ratio:.2f}",
    "Our error": "{error:.2%}",
    "Eager's": "{peer_error:.2%}",
    "Cold, s": "{cold_s:.1f}",
    "Warm, s": "{warm_s:.1f}",
    "Load, ms": "{compile_ms:.0f}",
    "Host, MB": "{host_mb:.0f}",
}


def report(rows: dict[str, Row]) -> None:
    print("| Model, batch |", " | ".join(COLUMNS), "|\n|---" + "|---:" * len(COLUMNS) + "|")
    ratios = [min(r["eager_us"], r["compiled_us"]) / r["time_us"] for r in rows.values()]
    for (case, row), ratio in zip(rows.items(), ratios):
        print("|", case, "|", " | ".join(COLUMNS.values()).format(ratio=ratio, **row), "|")
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(MODELS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--hipdnnc", default="hipdnnc")
    parser.add_argument("--recorded", type=Path, help="an earlier --save: reuse its peers' times")
    parser.add_argument("--save", type=Path, help="write the figures as JSON")
    args = parser.parse_args()
    cases = {
        f"{name}, {batch}": (args.folder, name, batch) for name, batch in product(args.names or MODELS, args.batch)
    }
    if args.recorded:
        rows = {key: row for key, row in json.loads(args.recorded.read_text()).items() if key in cases}
    else:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        spawn = multiprocessing.get_context("spawn")
        with spawn.Manager() as manager, ProcessPoolExecutor(len(cases), spawn) as pool:
            together, alone = manager.Barrier(len(cases)), manager.Lock()
            jobs = {key: pool.submit(peer, *case, together, alone) for key, case in cases.items()}
            rows = {key: job.result() for key, job in jobs.items()}
    try:
        for key, case in cases.items():
            rows[key] |= ours(args.hipdnnc, *case)
    finally:
        if args.save:
            args.save.write_text(json.dumps(rows, indent=1) + "\n")
    report(rows)


if __name__ == "__main__":
    main()
