"""Writes small float64 graphs that between them use every mode and option, for check.py.

python3 modes.py OUT && python3 check.py OUT/*.json -- --device reference
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from builder import Graph, Tensor

UNARY = """abs ceil elu_fwd erf exp floor gelu_approx_tanh_fwd gelu_fwd gen_index identity log logical_not neg
    reciprocal relu_fwd rsqrt sigmoid_fwd sin softplus_fwd sqrt swish_fwd tan tanh_fwd""".split()
BINARY = """add add_square cmp_eq cmp_ge cmp_gt cmp_le cmp_lt cmp_neq div elu_bwd gelu_approx_tanh_bwd gelu_bwd
    logical_and logical_or max_op min_op mul relu_bwd sigmoid_bwd softplus_bwd sub swish_bwd tanh_bwd""".split()
PARAMETERS = {"relu_lower_clip": -0.5, "relu_upper_clip": 1.0, "relu_lower_clip_slope": 0.25, "axis_tensor_uid": 1}
PARAMETERS |= {"swish_beta": 1.5, "elu_alpha": 0.5, "softplus_beta": 2.0}
IMAGE = [2, 4, 7, 6]


def pointwise(g: Graph) -> None:
    x, y = g.input("x", [5, 40]), g.input("y", [1, 40])
    whole, positive = [g.pointwise("floor", t, dtype="double") for t in (x, y)], g.pointwise("exp", x, dtype="double")
    for mode in [*UNARY, *BINARY, "binary_select"]:
        args = (
            whole if mode.startswith(("cmp", "logical")) else [positive if mode in ("log", "sqrt", "rsqrt") else x, y]
        )
        count = 1 if mode in UNARY else 2 if mode in BINARY else 3
        g.output(mode, g.pointwise(mode, *[*args, whole[0]][:count]))
        g.nodes[-1]["inputs"] |= PARAMETERS


def reductions(g: Graph) -> None:
    x = g.input("x", [3, 4, 5])
    sparse = g.pointwise("floor", x, dtype="double")
    for mode in "add mul min max amax avg norm1 norm2 mul_no_zeros".split():
        g.output(mode, g.reduce(mode, sparse if mode == "mul_no_zeros" else x, 0, 2))


def convolutions(g: Graph) -> None:
    geometry = {"pre_padding": [2, 0], "post_padding": [0, 1], "stride": [2, 1], "dilation": [1, 2]}
    x, w, dy = g.input("x", IMAGE), g.input("w", [6, 2, 3, 2]), g.input("dy", [2, 6, 4, 5])
    for mode in ("CONVOLUTION", "CROSS_CORRELATION"):
        for kind, inputs, role, like in [
            ("ConvolutionFwd", {"x": x, "w": w}, "y", dy),
            ("ConvolutionBwd", {"dy": dy, "w": w}, "dx", x),
            ("ConvolutionWrw", {"dy": dy, "x": x}, "dw", w),
        ]:
            result = g.result(f"{role}_{mode}", like["dims"])
            g.node(kind, inputs, {role: result}, parameters=geometry | {"conv_mode": mode})


def pools(g: Graph) -> None:
    geometry = {"pre_padding": [2, 0], "post_padding": [0, 1], "stride": [2, 1], "window": [3, 2]}
    x, dy = g.input("x", IMAGE), g.input("dy", [2, 4, 4, 6])
    for mode in ("maxpool", "avgpool_exclude_padding", "avgpool_include_padding"):
        for padding in ("neg_inf_pad", "zero_pad"):
            name, fields = f"{mode}_{padding}", geometry | {"resample_mode": mode, "padding_mode": padding}
            index = {"index": g.result(f"index_{name}", dy["dims"], dtype="int32")} if mode == "maxpool" else {}
            g.node("ResampleFwd", {"x": x}, {"y": g.result(f"y_{name}", dy["dims"])} | index, **fields)
            g.node("ResampleBwd", {"dy": dy} | index, {"dx": g.result(f"dx_{name}", IMAGE)}, **fields)


def rows(g: Graph) -> None:
    def gradients(name: str, parameters: list[int]) -> dict[str, Tensor]:
        shapes = {"dx": IMAGE, "dscale": parameters, "dbias": parameters}
        return {role: g.result(f"{role}_{name}", dims) for role, dims in shapes.items()}

    x = g.input("x", IMAGE)
    data = {"x": x, "dy": g.input("dy", IMAGE)}
    g.node("BatchnormBackward", data | {"scale": g.input("gain", [1, 4, 1, 1])}, gradients("batch", [1, 4, 1, 1]))
    scaled = data | {"scale": g.input("scale", [7, 6])}
    g.node("LayernormBackward", scaled, gradients("layer", [7, 6]), normalized_dim_count=2)
    results = {"s": g.result("s", IMAGE), "stats": g.result("stats", [2, 4, 7, 1])}
    g.node("Softmax", {"p": x}, results, stats_use_log2=True)
    turned = {"x": x, "freqs": g.input("freqs", [1, 1, 7, 4])}
    g.node("Rope", turned, {"y": g.result("y", IMAGE)}, rope_dim=4, rope_offset_ext=1, output_scale=0.5)


def block_scales(g: Graph) -> None:
    x, coded = g.input("x", [3, 70, 4]), g.input("coded", [3, 70, 4], dtype="fp8_e5m2")
    for kind, scale_kind in [("fp8_e4m3", "fp8_e8m0"), ("fp8_e5m2", "double"), ("int8", "fp8_e4m3")]:
        y, scale = g.result(kind, x["dims"], dtype=kind), g.result(f"scale_{kind}", [3, 3, 4], dtype=scale_kind)
        g.node("BlockScaleQuantize", {"x": x}, {"y": y, "scale": scale}, block_size=32, axis=1)
    for negative in (False, True):
        inputs = {"x": coded, "scale": g.input(f"scale_{negative}", [3, 5, 2])}
        outputs = {"y": g.result(f"y_{negative}", x["dims"])}
        g.node("BlockScaleDequantize", inputs, outputs, block_size=[16, 3], is_negative_scale=negative)


def experts(g: Graph) -> None:
    def integers(name: str, dims: list[int]) -> Tensor:
        return g.input(name, dims, dtype="int32")

    token, weight = g.input("token", [1, 20, 6]), g.input("weight", [3, 6, 5])
    for mode, roles in {"none": [], "gather": ["token_index"], "scatter": ["token_index", "token_ks"]}.items():
        inputs = {"token": token, "weight": weight, "first_token_offset": integers(f"offsets_{mode}", [6, 1, 1])}
        inputs |= {role: integers(f"{role}_{mode}", [1, 20, 1]) for role in roles}
        g.node("MoeGroupedMatmul", inputs, {"output": g.result(mode, [1, 20, 5])}, mode=mode, top_k=2)
    inputs = {"token": token, "doutput": g.input("dy", [1, 20, 5]), "first_token_offset": integers("starts", [3, 1, 1])}
    g.node("MoeGroupedMatmulBwd", inputs, {"dweight": g.result("dweight", [3, 6, 5])})


def moves(g: Graph) -> None:
    def move(kind: str, inputs: dict[str, Tensor], dims: list[int], **fields: Any) -> None:
        g.node(kind, inputs, {"y": g.result(kind, dims)}, **fields)["type"] = f"ext.{kind}"

    x = {"x": g.input("x", IMAGE)}
    move("Reshape", x, [8, 42])
    move("Transpose", x, [7, 2, 6, 4], axes=[2, 0, 3, 1])
    move("Slice", x, [2, 4, 3, 6], axis=2, start=6, end=1, step=-2)
    move("Pad", x, [2, 5, 9, 9], pre_padding=[0, 1, 2, 0], post_padding=[0, 0, 0, 3], value=1.5)
    move("Concat", {"a": x["x"], "b": g.input("b", [2, 1, 7, 6])}, [2, 5, 7, 6], axis=1)
    move("Gather", x | {"indices": g.input("indices", [3, 5], dtype="int64")}, [2, 4, 3, 5, 6], axis=2)


def attention(g: Graph) -> None:
    def integers(name: str, *dims: int, dtype: str = "int32") -> Tensor:
        return g.input(name, dims, dtype=dtype)

    q, o = [2, 6, 140, 8], [2, 6, 140, 5]
    plain = {"q": g.input("q", q), "k": g.input("k", [2, 6, 150, 8]), "v": g.input("v", [2, 6, 150, 5])}
    lengths = {"seq_len_q": integers("queries", 2, 1, 1, 1), "seq_len_kv": integers("keys", 2, 1, 1, 1)}
    pages = {"k": g.input("k_pages", [7, 2, 16, 8]), "v": g.input("v_pages", [9, 2, 16, 5])}
    pages |= {f"page_table_{role}": integers(f"table_{role}", 2, 1, 5, 1) for role in "kv"}
    dropout = {"dropout_mask": integers("kept", 2, 1, 140, 150), "dropout_scale": g.input("gain", [1])}
    cases: dict[str, tuple[dict[str, Tensor], dict[str, Any]]] = {
        "grouped": ({"k": g.input("k2", [2, 2, 150, 8]), "v": g.input("v3", [2, 3, 150, 5])}, {"causal_mask": True}),
        "lower": ({}, {"causal_mask_bottom_right": True, "attn_scale_value": 0.5}),
        "window": (lengths, {"left_bound": 9, "right_bound": 2, "diagonal_alignment": "BOTTOM_RIGHT"}),
        "bias": ({"attn_mask": g.input("bias", [1, 6, 140, 150])}, {"alibi_mask": True}),
        "dropout": (dropout, {}),
        "paged": (pages | {"sink_token": g.input("sink", [1, 6, 1, 1])}, {}),
        "blocks": ({"block_mask": integers("blocks", 2, 6, 2, 1, dtype="uint8")}, {}),
    }
    for name, (tensors, fields) in cases.items():
        fields.setdefault("attn_scale_value", 8**-0.5)
        inputs, saved = plain | tensors, {"o": g.result(f"o_{name}", o)}
        if name in ("paged", "blocks"):
            g.node("Sdpa", inputs, saved, attributes=fields)
            continue
        saved["stats"] = g.result(f"stats_{name}", [*o[:3], 1])
        g.node("Sdpa", inputs, saved, attributes=fields)
        roles = {"dq": "q", "dk": "k", "dv": "v"} | ({"dbias": "attn_mask"} if name == "bias" else {})
        gradients = {role: g.result(f"{role}_{name}", inputs[of]["dims"]) for role, of in roles.items()}
        g.node("SdpaBackward", inputs | saved | {"do": g.input(f"do_{name}", o)}, gradients, parameters=fields)


def graphs() -> Iterator[dict[str, Any]]:
    for build in (pointwise, reductions, convolutions, pools, rows, block_scales, experts, moves, attention):
        g = Graph("double")
        build(g)
        yield g.json(build.__name__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    for graph in graphs():
        (out / f"{graph['name']}.json").write_text(json.dumps(graph) + "\n")


if __name__ == "__main__":
    main()
