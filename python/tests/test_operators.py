"""Runs PyTorch's own operator samples through the back end, forward and backward, and compares them with eager.

As a test it takes a part. `python test_operators.py --help` shows how to run them all.
"""

import argparse
import random
import sys
import types
import unittest
import warnings

import torch
from torch.utils import _pytree as pytree

import hipdnn_go.torch

# PyTorch's samples import this package for a base class that they do not use.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
from torch.testing._internal import common_methods_invocations as opinfo

# This would end the graph, and `run` sets the seed itself.
opinfo.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

TYPES = ["float32", "bfloat16", "float16", "float64", "int64", "int32", "int16", "uint8", "bool"]
# Relative to the largest magnitude in a result.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}

# The results of these are not defined, or are drawn from another stream of random numbers than eager's.
UNDEFINED = """empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize_ resize_as_
    bernoulli rand_like randint randint_like nn.functional.dropout nn.functional.dropout2d nn.functional.dropout3d
    nn.functional.alpha_dropout nn.functional.feature_alpha_dropout nn.functional.fractional_max_pool2d
    nn.functional.fractional_max_pool3d svd_lowrank pca_lowrank""".split()
UNSTABLE = ["topk", "msort"]  # the order of equal elements is not defined


def name_of(op):
    return op.name + (f".{op.variant_test_name}" if op.variant_test_name else "")


def is_random(sample):
    return sample.kwargs.get("dropout_p", 0) > 0 or any(isinstance(a, float) and a == 0.5 for a in sample.args[9:10])


def run(call, leaves, wide=False):
    """Returns the results of a function, and then the gradients of a weighted sum of them."""
    given = [copy(t, wide) if isinstance(t, torch.Tensor) else t for t in leaves]
    torch.manual_seed(0)
    results = [t for t in pytree.tree_leaves(call(given)) if isinstance(t, (torch.Tensor, bool, int, float))]
    results = [torch.as_tensor(t) for t in results]
    outputs = [t for t in results if t.requires_grad and not t.is_complex()]
    inputs = [t for t in given if isinstance(t, torch.Tensor) and t.requires_grad]
    if outputs and inputs:
        weights = [(torch.arange(t.numel()) % 7 - 2.5).div(4).reshape(t.shape).to(t.dtype) for t in outputs]
        results += torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return [t.detach().to_dense() for t in results]


def copy(t, wide):
    """Keeps the strides, and the memory around a view."""
    if t.layout != torch.strided:
        return t
    whole = torch.empty(0, dtype=t.dtype).set_(t.untyped_storage())
    whole = whole.double() if wide and t.is_floating_point() else whole
    return whole.clone().as_strided(t.shape, t.stride(), t.storage_offset()).requires_grad_(t.requires_grad)


def is_close(got, want):
    if not got.is_floating_point() and not got.is_complex():
        return torch.equal(got, want)
    tolerance = TOLERANCES.get(got.real.dtype, 0)
    size = want.abs().nan_to_num(0, 0).max().item() if want.numel() else 0
    return torch.allclose(got, want.to(got.dtype), tolerance, tolerance * max(size, 1), equal_nan=True)


def is_as_good(got, eager, exact):
    """Some gradients cancel, so that in 16 bits eager itself is far from the exact result."""
    if is_close(got, exact):
        return True
    return got.is_floating_point() and (got - exact).abs().max() <= (eager - exact).abs().max() < torch.inf


def differences(op, samples, options, dynamic):
    """Compiles some samples as one function. A result may agree with eager, or with eager in double."""
    leaves, structure = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])
    function = op.get_op()

    def call(given):
        return [function(first, *args, **kwargs) for first, args, kwargs in pytree.tree_unflatten(given, structure)]

    torch._dynamo.reset()
    want = run(call, leaves)
    got = run(torch.compile(call, backend=hipdnn_go.torch.backend, options=options, dynamic=dynamic), leaves)
    if len(samples) > 1 and not hipdnn_go.torch.report().compiled:  # as when Dynamo gives up on one of them
        return [found for sample in samples for found in differences(op, [sample], options, dynamic)]
    if [(t.shape, t.dtype) for t in got] != [(t.shape, t.dtype) for t in want]:
        return ["the shapes or types differ"]
    wrong = [i for i in range(len(want)) if not is_close(got[i], want[i])]
    exact = run(call, leaves, wide=True) if wrong else []
    return [f"result {i} is {got[i]}, not {want[i]}" for i in wrong if not is_as_good(got[i], want[i], exact[i])]


def samples_of(op, dtype, count, seed):
    """Returns those that eager can run."""
    torch.manual_seed(seed)
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu") and dtype.is_floating_point
    samples = [s for s in op.sample_inputs("cpu", dtype, requires_grad=has_gradient) if not is_random(s)]
    return random.Random(seed).sample(samples, min(count, len(samples)))


def cases(type_names):
    for op in opinfo.op_db:
        if op.name not in UNDEFINED and not op.name.startswith("jiterator"):
            dtypes = (getattr(torch, name) for name in type_names)
            for dtype in dtypes:
                has_ties = op.name in UNSTABLE and dtype not in (torch.float32, torch.float64)
                if dtype in op.supported_dtypes("cpu") and not has_ties:
                    yield op, dtype


class Operators(unittest.TestCase):
    def test_a_part(self):
        # The part is always the same, since Dynamo cannot trace some samples and eager is inexact on others.
        seeded, compiled = random.Random(0), 0
        for op, dtype in seeded.sample(list(cases(TYPES)), 12):
            seed = seeded.randrange(1000)
            with self.subTest(f"{name_of(op)} --types {dtype} --samples 3 --seed {seed}"):
                self.assertEqual(differences(op, samples_of(op, dtype, 3, seed), {}, False), [])
            compiled += hipdnn_go.torch.report(reset=True).compiled
        self.assertGreater(compiled, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of operators; all by default")
    parser.add_argument("--types", default=",".join(TYPES))
    parser.add_argument("--samples", type=int, default=8, help="the most for each operator and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", default="0/1", help="takes every Nth case, as in 0/2 and 1/2")
    parser.add_argument("--engine")
    parser.add_argument("--dynamic", action="store_true")
    flags = parser.parse_args()
    part, parts = map(int, flags.part.split("/"))
    chosen = [case for case in cases(flags.types.split(",")) if not flags.names or name_of(case[0]) in flags.names]
    failed = False
    for op, dtype in chosen[part::parts]:
        try:
            samples = samples_of(op, dtype, flags.samples, flags.seed)
            outcome = "WRONG " * bool(found := differences(op, samples, {"engine": flags.engine}, flags.dynamic))
        except Exception as error:  # noqa: BLE001
            outcome, found = "ERROR ", [repr(error)]
        report = hipdnn_go.torch.report(reset=True)
        fallbacks = sorted({f"{f.operator}: {f.reason}" for f in report.fallbacks})
        details = " ".join(str(found[:1]).split())[:500] if found else ""
        print(
            f"{outcome or 'ok '}{name_of(op)} {dtype} {len(samples)} {report.compiled} {details} {fallbacks}",
            flush=True,
        )
        failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    main()
