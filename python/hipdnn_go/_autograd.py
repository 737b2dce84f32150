"""Makes a program's call a step of PyTorch's autograd. The library derives the backward pass when it is first needed."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from . import _library as lib
from ._compile import build
from ._program import Program

GRADIENT = "gradient of "

# Each program has a backward pass for every set of inputs that has needed gradients.
backward_programs: weakref.WeakKeyDictionary[Program, dict[tuple[str, ...], Program]] = weakref.WeakKeyDictionary()


def call(program: Program, tensors: dict[str, Any]) -> dict[str, Any]:
    results = Step.apply(program, tuple(tensors), *tensors.values())
    return dict(zip(program.output_names, results, strict=True))


def backward_program(program: Program, inputs: tuple[str, ...]) -> Program:
    known = backward_programs.setdefault(program, {})
    if inputs not in known:
        known[inputs] = build(lib.differentiate(program.graph, inputs), program.device, program.engine or None, None)
    return known[inputs]


class Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, names: tuple[str, ...], *values: Any) -> tuple[Any, ...]:
        given = dict(zip(names, values, strict=True))
        outputs = program(**given)
        inputs = {name: value for name, value in given.items() if name not in outputs}
        tensors = {name: t for name, t in inputs.items() if isinstance(t, torch.Tensor)}
        ctx.program, ctx.names, ctx.saved_names = program, names, tuple(tensors)
        ctx.others = {name: value for name, value in inputs.items() if name not in tensors}
        ctx.save_for_backward(*tensors.values())
        ctx.mark_dirty(*(t for name, t in outputs.items() if name in given and isinstance(t, torch.Tensor)))
        return tuple(outputs.values())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        needed = zip(ctx.names, ctx.needs_input_grad[2:], strict=True)
        wanted = tuple(name for name, needs in needed if needs and name in ctx.saved_names)
        if not wanted:
            return (None,) * len(ctx.needs_input_grad)
        program = backward_program(ctx.program, wanted)
        given = ctx.others | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        for name, gradient in zip(ctx.program.output_names, gradients, strict=True):
            if gradient is not None:
                given[GRADIENT + name] = gradient.clone(memory_format=torch.contiguous_format)
        results = program(**{name: value for name, value in given.items() if name in program.names})
        return None, None, *(results.get(GRADIENT + name) for name in ctx.names)
