"""Writes small ONNX models that the standard's own tests lack, each with inputs and with ONNX Runtime's outputs.

They are operators of earlier opsets, ONNX Runtime's own operators, and shapes and branches that depend on data.
Each becomes OUT/NAME/model.onnx, inputs.safetensors and expected.safetensors.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from safetensors.numpy import save_file

random = np.random.default_rng(1)


class Case(NamedTuple):
    """The body is in ONNX's text form, with ms. for com.microsoft. Its outputs are the names that start with y."""

    name: str
    body: str
    inputs: dict[str, Any]
    constants: dict[str, Any] = {}  # noqa: RUF012
    opset: int = 21


def normal(*dims: int) -> Any:
    return random.standard_normal(dims).astype(np.float32)


def positive(*dims: int) -> Any:
    return np.asarray(random.uniform(0.01, 0.03, dims), np.float32)


def codes(dtype: Any, *dims: int) -> Any:
    return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dims, endpoint=True), dtype)


def ints(*values: int, dtype: Any = np.int64) -> Any:
    return np.array(values, dtype)


def earlier_opsets() -> Iterator[Case]:
    image = {"x": normal(2, 3, 6, 5)}
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield Case(f"{op}_11", f"y = {op}(x) y2 = {op}<axis = -2>(x)", image, opset=11)
    yield Case("Clip_9", "y = Clip<min = -0.5>(x) y2 = Clip<max = 0.25>(x)", image, opset=9)
    yield Case("Pad_9", "y = Pad<pads = [0,0,1,2,0,0,-1,0], value = 3.0>(x)", image, opset=9)
    yield Case("Slice_9", "y = Slice<starts = [1,-4], ends = [100,-1], axes = [1,3]>(x)", image, opset=9)
    yield Case("TopK_9", "y, y2 = TopK<k = 2, axis = 2>(x)", image, opset=9)
    yield Case("Max_7", "n = Neg(x) y = Max(x, n) y2 = Mean(x, y, y)", image, opset=7)
    for mode in ("nearest", "linear"):
        yield Case(
            f"Upsample_7_{mode}", f'y = Upsample<mode = "{mode}", scales = [1.0,1.0,2.0,1.5]>(x)', image, opset=7
        )
        scales = {"s": np.array([1, 1, 0.6, 2.4], np.float32)}
        yield Case(f"Resize_10_{mode}", f'y = Resize<mode = "{mode}">(x, s)', image, scales, 10)
    body = 'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, r, s)'
    yield Case(
        "Resize_11", body, image, {"r": np.array([], np.float32), "s": np.array([1, 1, 0.6, 2.4], np.float32)}, 11
    )
    statistics = {"g": normal(3, 6, 5), "b": normal(3, 6, 5), "m": normal(3, 6, 5), "v": positive(3, 6, 5)}
    yield Case("BatchNorm_7", "y = BatchNormalization<spatial = 0>(x, g, b, m, v)", image, statistics, 7)
    yield Case(
        "OneHot_9", "y = OneHot(i, d, v)", {"i": ints(2, 0, 3)}, {"d": ints(4), "v": np.array([-1, 2], np.float32)}, 9
    )


def layers() -> Iterator[Case]:
    x, row = {"x": normal(2, 5, 16), "skip": normal(2, 5, 16)}, {"g": normal(16), "b": normal(16), "c": normal(16)}
    yield Case("SimplifiedLayerNorm", "y = SimplifiedLayerNormalization<axis = -1, epsilon = 0.1>(x, g)", x, row)
    yield Case("SkipLayerNorm", 'y, "", "", y2 = ms.SkipLayerNormalization<epsilon = 0.1>(x, skip, g, b, c)', x, row)
    yield Case("SkipSimplified", 'y, "", "", y2 = ms.SkipSimplifiedLayerNormalization(x, skip, g, c)', x, row)
    yield Case("Gelus", "y = ms.Gelu(x) y2 = ms.BiasGelu(x, b) y3 = ms.FastGelu(x, b) y4 = ms.QuickGelu(x)", x, row)
    tokens = {
        "t": ints(3, 1, 4, 1, 5, 9, dtype=np.int32).reshape(2, 3),
        "m": ints(1, 1, 0, 1, 0, 0, dtype=np.int32).reshape(2, 3),
    }
    tables = row | {"w": normal(10, 16), "p": normal(8, 16), "s": normal(2, 16)}
    yield Case("EmbedLayerNorm", "y, y2, y3 = ms.EmbedLayerNormalization(t, m, w, p, s, g, b, m)", tokens, tables)
    body = "y = ms.FusedMatMul<transB = 1, alpha = 0.5>(x, skip) y2 = ms.FusedMatMul<transBatchA = 1, transA = 1>(x, o)"
    yield Case("FusedMatMul", body, x, {"o": normal(5, 2, 3)})
    body = 'y = ms.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.25>(a, w, b)'
    yield Case("FusedGemm", body, {"a": normal(3, 4)}, row | {"w": normal(4, 16)})
    images, filters = {"x": normal(1, 3, 6, 6), "z": normal(1, 4, 4, 4)}, {"w": normal(4, 3, 3, 3), "b": normal(4)}
    body = """y = ms.FusedConv<activation = "Relu">(x, w, b, z)
        y2 = ms.FusedConv<activation = "Clip", activation_params = [-1.0, 2.0], strides = [2,2]>(x, w)
        y3 = ms.FusedConv<activation = "HardSigmoid", activation_params = [0.25, 0.5]>(x, w, b)"""
    yield Case("FusedConv", body, images, filters)


def attentions() -> Iterator[Case]:
    qkv, bias = {name: normal(2, 5, 32) for name in "qkv"}, {"b": normal(96), "w": normal(32, 96) / 5}
    masks = {
        "lengths": ints(5, 3, dtype=np.int32),
        "keys": np.array([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0]], np.int32),
        "pairs": np.int32(np.tril(np.ones((2, 5, 5)))),
    }
    for name, mask in masks.items():
        given = qkv | {"m": mask, "a": normal(1, 2, 5, 5)}
        yield Case(f"Attention_{name}", 'y = ms.Attention<num_heads = 2>(q, w, b, m, "", a)', given, bias)
        yield Case(f"MultiHead_{name}", "y = ms.MultiHeadAttention<num_heads = 2>(q, k, v, b, m, a)", given, bias)
    given = qkv | {"m": ints(5, 4, 0, 1, dtype=np.int32)}
    yield Case("Attention_starts", "y = ms.Attention<num_heads = 2, scale = 0.5>(q, w, b, m)", given, bias)
    body = 'y, y2 = ms.Attention<num_heads = 2, unidirectional = 1>(q, w, b, "", p)'
    yield Case("Attention_past", body, qkv | {"p": normal(2, 2, 2, 3, 16)}, bias)
    body = 'y, y2, y3 = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v, "", "", "", pk, pv)'
    yield Case("MultiHead_past", body, qkv | {"pk": normal(2, 2, 3, 16), "pv": normal(2, 2, 3, 16)})
    angles = {"cos": normal(12, 8), "sin": normal(12, 8), "c4": normal(12, 4), "s4": normal(12, 4)}
    body = """y = ms.RotaryEmbedding(q, first, cos, sin)
        y2 = ms.RotaryEmbedding<interleaved = 1, num_heads = 2, rotary_embedding_dim = 8>(q, at, c4, s4)"""
    yield Case("Rotary", body, qkv | {"first": ints(3), "at": random.integers(0, 12, (2, 5))}, angles)
    for name, queries, past, lasts, flags in (
        ("prompt", 5, 0, (4, 4), ""),
        ("step", 1, 6, (6, 6), ", do_rotary = 1"),
        ("spare_room", 1, 9, (6, 3), ", do_rotary = 1, rotary_interleaved = 1, scale = 0.1"),
        ("window", 4, 5, (8,), ", local_window_size = 3"),
        ("soft_cap", 4, 5, (8,), ", softcap = 2.0, local_window_size = 6"),
        ("smooth", 5, 0, (4,), ", smooth_softmax = 1"),
    ):
        batch, total = len(lasts), {"total": np.int32(max(lasts) + 1)}
        cache = {half: normal(batch, 2, past, 16) for half in ("pk", "pv")}
        for row, last in enumerate(lasts):
            for half in cache.values():
                half[row, :, last + 1 - queries :] = 0
        given = cache | {"x": normal(batch, queries, 128), "lasts": np.array(lasts, np.int32)}
        body = f"""y, y2, y3 = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{flags}>
            (x, "", "", pk, pv, lasts, total, cos, sin)"""
        yield Case(f"GroupQuery_{name}", body, given, angles | total)


def narrow_weights() -> Iterator[Case]:
    for bits, depth, zeros in ((4, 64, ""), (4, 80, "packed"), (4, 96, "floats"), (8, 64, "packed"), (2, 64, "")):
        blocks = -(-depth // 32)
        weights = {
            "w": codes(np.uint8, 6, blocks, 4 * bits),
            "s": positive(6 * blocks),
            "packed": codes(np.uint8, 6 * -(-blocks * bits // 8)),
            "floats": normal(6 * blocks) + 8,
            "b": normal(6),
        }
        body = f'y = ms.MatMulNBits<K = {depth}, N = 6, bits = {bits}, block_size = 32>(x, w, s, "{zeros}", "", b)'
        yield Case(f"MatMulNBits_{bits}_{depth}", body, {"x": normal(2, 3, depth)}, weights)
    rows, scales = {"i": ints(4, 0, -1, 2).reshape(2, 2)}, {"s": positive(5, 4)}
    body = "y = ms.GatherBlockQuantized<block_size = 16>(w, i, s) y2 = ms.GatherBlockQuantized<block_size = 16>(w, i, s, z)"
    yield Case("GatherBlocks_uint8", body, rows, scales | {"w": codes(np.uint8, 5, 32), "z": codes(np.uint8, 5, 2)})
    for name, kind, least in (("int4", onnx.TensorProto.INT4, -8), ("uint4", onnx.TensorProto.UINT4, 0)):
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        w, z = (random.integers(least, least + 16, dims).astype(dtype) for dims in ((5, 64), (5, 4)))
        yield Case(f"GatherBlocks_{name}", body, rows, scales | {"w": w, "z": z})
        blocked = "w2 = DequantizeLinear<block_size = 16>(w, s, z) y = MatMul(x, w2)"
        yield Case(f"Blocks_{name}", blocked, {"x": normal(3, 5)}, scales | {"w": w, "z": z})


def eight_bits() -> Iterator[Case]:
    for dtype in (np.uint8, np.int8):
        x, name = {"x": codes(dtype, 2, 4, 6, 5), "o": codes(dtype, 2, 4, 6, 5)}, dtype.__name__
        q = {"s": positive(), "z": codes(dtype), "t": positive() * 2, "u": codes(dtype), "p": np.float32(1 / 256)}
        q["least"] = dtype(np.iinfo(dtype).min)
        body = """y = ms.QLinearAdd(x, s, z, o, t, u, t, z) y2 = ms.QLinearMul(x, s, z, o, s, u, t, u)
            y3 = ms.QLinearSigmoid(x, s, z, p, least) y4 = ms.QLinearLeakyRelu<alpha = 0.3>(x, s, z, t, u)
            y5 = ms.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, s, u)
            y6 = ms.QLinearAveragePool<kernel_shape = [3,3], pads = [1,1,1,1]>(x, s, z, t, z)
            y7 = ms.QLinearConcat<axis = 1>(t, u, x, s, z, o, t, u)
            y8 = ms.QLinearSoftmax<axis = -1, opset = 13>(x, s, z, p, least)"""
        yield Case(f"QLinear_{name}", body, x, q)
        # Without VNNI, ONNX Runtime saturates sums of two products, so the weights keep to 7 bits.
        q |= {"w": codes(np.int8, 3, 4, 3, 3) // 2, "m": codes(np.int8, 5, 3) // 2, "c": positive(3), "b": normal(3)}
        q |= {
            "zeros": np.zeros(3, np.int8),
            "v": np.int8(5),
            "wide": np.float32(0.5),
            "i": ints(900, -70, 5, dtype="i"),
        }
        body = """f = DequantizeLinear(x, s, z) g = DequantizeLinear<axis = 0>(w, c, zeros)
            h = DequantizeLinear(m, t, v) y = Conv<pads = [1,0,2,1]>(f, g, b) y2 = MatMul(f, h)
            y3 = QLinearMatMul(x, s, z, m, s, v, wide, u) y4 = QLinearConv(x, s, z, w, c, zeros, wide, u, i)
            r = Flatten<axis = 3>(x) y5 = ms.QGemm(r, s, z, m, c, zeros, i, wide, u)
            y6 = ms.MatMulIntegerToFloat(x, m, s, c, z, zeros, b)"""
        yield Case(f"Products_{name}", body, x, q)
    yield Case("DynamicQuantizeMatMul", "y = ms.DynamicQuantizeMatMul(a, m, t, v, b)", {"a": normal(7, 5)}, q)


def structure() -> Iterator[Case]:
    x, numbers = {"x": normal(6, 4)}, {"zero": np.int64(0), "one": np.int64(1), "last": np.int64(-1), "n": np.int64(3)}
    body = """s = SplitToSequence<keepdims = 0>(x) a = SequenceAt(s, last) t = SequenceErase(s, one)
        u = SequenceInsert(t, a, zero) y = ConcatFromSequence<axis = 1, new_axis = 1>(u) y2 = SequenceLength(t)
        e = SequenceEmpty()
        l = Loop(n, "", e) <body = b (int64 i, bool c, seq(float) given) => (bool d, seq(float) more) {
            d = Identity(c) row = Gather(x, i) more = SequenceInsert(given, row) }>
        m = SequenceMap(l, a) <body = f (float[4] p, float[4] q) => (float[4] r) { r = Mul(p, q) }>
        y3 = ConcatFromSequence<axis = 0>(m)"""
    yield Case("Sequences", body, x, numbers)
    for at in (2, 9):  # the branch that is not taken has an index out of range
        body = """c = Less(at, n) y = If(c) <then_branch = a () => (float[4] r) { r = Gather(x, at) },
            else_branch = b () => (float[4] s) { s = ReduceSum<keepdims = 0>(x, axes) }>"""
        yield Case(f"If_{at}", body, x | {"at": np.array(at)}, numbers | {"axes": ints(0)})
    constants = numbers | {"a0": ints(0), "a1": ints(1), "flat": ints(-1), "two": ints(2), "low": ints(-99)}
    for name, limit in (("some", 0.0), ("all", -9.0), ("one", float(np.sort(x["x"][:, 0])[-2]))):
        body = """column = Gather<axis = 1>(x, zero) mask = Greater(column, limit) nz = NonZero(mask)
            at = Squeeze(nz, a0) y = Gather(x, at) y2 = ReduceMean(y, a0) y3 = Softmax<axis = 0>(y)
            t = Transpose(y) y4 = Reshape(t, flat) y5 = Concat<axis = 0>(y, x, y) y6 = MatMul(t, y)
            count = Shape<end = 1>(y) k = Min(count, two) y7, y8 = TopK<axis = 0, largest = 0>(y, k)
            y9 = Slice(y, flat, low, a0, flat) y10 = Gather(y, last) where = Transpose(nz)
            n2 = Neg(y) y11 = ScatterND(x, where, n2) y12 = ArgMax(y) y13 = CumSum<reverse = 1>(y, zero)"""
        yield Case(f"Counts_{name}", body, x | {"limit": np.array(limit, np.float32)}, constants)
    corners = random.uniform(0, 10, (2, 40, 2)).astype(np.float32)
    boxes = {"b": np.concatenate([corners, corners + random.uniform(2, 6, corners.shape).astype("f")], 2)}
    limits = {"most": ints(7), "iou": np.array([0.3], np.float32), "score": np.array([0.5], np.float32)}
    yield Case("Suppression", "y = NonMaxSuppression(b, s, most, iou, score)", boxes | {"s": normal(2, 3, 40)}, limits)
    regions = {"x": normal(2, 3, 12, 14), "r": boxes["b"][0, :5] * 2 - 3, "i": ints(0, 1, 1, 0, 1)}
    body = """y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, r, i)
        y2 = RoiAlign<mode = "max", output_height = 3, coordinate_transformation_mode = "output_half_pixel">(x, r, i)
        f = Cast<to = 1>(i) g = Unsqueeze(f, a1) r5 = Concat<axis = 1>(g, r)
        y3 = MaxRoiPool<pooled_shape = [2,3], spatial_scale = 0.5>(x, r5)"""
    yield Case("Regions", body, regions, constants)
    body = "y = DFT(x, length) y2 = DFT<inverse = 1>(x) y3 = STFT(s, hop, w)"
    signal = {"x": normal(2, 210, 2).astype(np.float64), "s": normal(1, 700, 1).astype(np.float64)}
    yield Case("Fourier", body, signal, {"length": np.int64(256), "hop": np.int64(100), "w": np.hanning(400)})


def loops() -> Iterator[Case]:
    """These are long enough for their rounds to share kernels."""
    given = {"x": normal(11, 3, 5), "lengths": ints(11, 4, 9, dtype=np.int32)}
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = {"w": normal(2, gates * 6, 5) / 2, "r": normal(2, gates * 6, 6) / 3, "b": normal(2, gates * 12)}
        body = f'y, y2 = {op}<hidden_size = 6, direction = "bidirectional">(x, w, r, b, lengths)'
        yield Case(f"Long{op}", body, given, weights)
    body = """y, y2 = Scan(first, x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = b (float[3,5] s, float[3,5] row) => (float[3,5] t, float[3,5] out) {
            p = Tanh(s) t = Add(p, row) out = Mul(t, row) }>"""
    yield Case("LongScan", body, given | {"first": normal(3, 5)})


def model_of(case: Case) -> onnx.ModelProto:
    graph = parser.parse_graph(f"{case.name} () => () {{ {case.body.replace('ms.', 'com.microsoft.')} }}")
    for name, a in case.inputs.items():
        graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape))
    graph.initializer.extend(numpy_helper.from_array(np.asarray(a), name) for name, a in case.constants.items())
    graph.output.extend(onnx.ValueInfoProto(name=y) for node in graph.node for y in node.output if y.startswith("y"))
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def record(folder: Path, inputs: dict[str, Any]) -> None:
    """Runs a folder's model as it is written, and stores its inputs and outputs beside it.

    If the model ends by dequantising, the outputs include that step.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    outputs = dict(zip((y.name for y in session.get_outputs()), session.run(None, inputs), strict=True))
    graph = onnx.load(folder / "model.onnx").graph
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] in outputs:
            outputs["step"] = next(numpy_helper.to_array(t) for t in graph.initializer if t.name == node.input[1])
    for name, arrays in (("inputs", inputs), ("expected", outputs)):
        save_file({key: np.ascontiguousarray(a) for key, a in arrays.items() if a.size}, folder / f"{name}.safetensors")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    arguments.add_argument("out", type=Path)
    out = arguments.parse_args().out
    for family in (earlier_opsets, layers, attentions, narrow_weights, eight_bits, structure, loops):
        for case in family():
            (out / case.name).mkdir(parents=True, exist_ok=True)
            onnx.save(model_of(case), out / case.name / "model.onnx")
            record(out / case.name, case.inputs)


if __name__ == "__main__":
    main()
