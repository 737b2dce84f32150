"""The back end of `torch.compile(model, backend="hipdnn")`.

AOTAutograd gives graphs of ATen operators, forward and backward. `_partition` cuts each into regions that the library
takes, and leaves the rest to PyTorch. The regions compile at the first call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from functorch.compile import min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from .. import _library as lib
from ._masks import replace_causal_masks
from ._operators import decompositions, keeping_operators_whole
from ._partition import partition
from ._region import FORKED, Options
from ._release import consuming_inputs
from ._report import Fallback, Report, record, report
from ._source import operator_name

__all__ = ["Fallback", "Report", "backend", "report"]


def backend(
    module: GraphModule, example_inputs: Sequence[Any], mode: str | None = None, options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """docs/pytorch.md has the options."""
    if mode is not None:
        raise ValueError(f"the hipdnn back end has no mode {mode!r}; give it knobs among the options")
    if unknown := set(options or ()) - set(Options._fields):
        raise ValueError(f"the hipdnn back end has no options {sorted(unknown)}; it has {list(Options._fields)}")
    if lib.is_forked():
        record(0, [(operator_name(n.target), FORKED) for n in module.graph.nodes if n.op.startswith("call")])
        return module.forward
    compile_graph = functools.partial(_compile_graph, options=Options(**(options or {})))
    trace = aot_autograd(
        fw_compiler=functools.partial(compile_graph, is_backward=False),
        bw_compiler=functools.partial(compile_graph, is_backward=True),
        partition_fn=_cut_joint_graph,
        decompositions=decompositions,
        keep_inference_input_mutations=True,
    )
    with keeping_operators_whole():
        return trace(module, example_inputs)


def _cut_joint_graph(module: GraphModule, *args: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """After the cut, the backward graph would see a mask only as an input."""
    return min_cut_rematerialization_partition(replace_causal_masks(module), *args, **options)


def _compile_graph(
    module: GraphModule, _inputs: Sequence[Any], options: Options, is_backward: bool
) -> Callable[..., Any]:
    return consuming_inputs(partition(replace_causal_masks(module), options, is_backward=is_backward))
