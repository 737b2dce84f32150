"""capi's Go test runs this against the installed wheel. The part for PyTorch runs where that is installed."""

import contextlib
import ctypes
import importlib.util
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

import hipdnn_go
from hipdnn_go import _dlpack


def block(dtype="float"):
    g = hipdnn_go.Graph("block", dtype)
    x = g.layer_norm(g.input("x", [8, 32]), g.input("scale", [32]), g.input("bias", [32]))
    hidden = g.pointwise("relu_fwd", x @ g.input("w", [32, 16], strides=[1, 32]))
    g.output("y", 1 - hidden * g.parameter("factor"))
    return g


def arrays():
    random = np.random.default_rng(1)
    x, scale, bias, w = (random.standard_normal(dims, np.float32) for dims in ([8, 32], [32], [32], [16, 32]))
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + bias
    return {"x": x, "scale": scale, "bias": bias, "w": w.T}, 1 - np.maximum(normal @ w.T, 0) * 3


class Foreign:
    """A NumPy array that comes as another library's tensor: on the stand-in's second GPU, or with a changed capsule."""

    def __init__(self, array, gpu=False, change=None):
        self.array, self.gpu, self.change, self.streams = array, gpu, change, []

    def __dlpack_device__(self):
        return (10, 1) if self.gpu else (1, 0)

    def __dlpack__(self, max_version, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        managed = _dlpack.Versioned.from_address(_dlpack.contents(capsule, b"dltensor_versioned"))
        managed.tensor.device, managed.tensor.number = self.__dlpack_device__()
        if self.change:
            self.change(managed)
        return capsule


@unittest.skipUnless(os.environ.get("STANDIN_GPUS"), "needs the stand-in for libamdhip64")
class OnTheStandIn(unittest.TestCase):
    def test_another_librarys_tensors_on_the_second_gpu(self):
        inputs, want = arrays()
        given = {name: Foreign(a, gpu=True) for name, a in inputs.items()}
        program = hipdnn_go.compile(block(), "hip:1", knobs={"hipdnn_go.fusion": False})
        self.assertGreater(program.workspace_bytes, 0)
        y = np.zeros([8, 16], np.float32)
        program(**given, factor=3, y=Foreign(y, gpu=True))
        np.testing.assert_allclose(y, want, atol=1e-4)
        self.assertEqual(given["x"].streams, [0])
        with self.assertRaisesRegex(TypeError, "'y' must be given"):
            program(**given, factor=3)
        current = ctypes.c_int(-1)
        ctypes.CDLL("libamdhip64.so.6").hipGetDevice(ctypes.byref(current))
        self.assertEqual(current.value, 0)


@unittest.skipUnless(importlib.util.find_spec("onnx"), "needs ONNX")
class Models(unittest.TestCase):
    def setUp(self):
        import onnx.parser

        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "model.onnx")
        text = """<ir_version: 8, opset_import: ["": 18]>
            squares (int64[batch] tokens) => (float[batch] y) <float[4] table = {0, 1, 4, 9}> {
                y = Gather(table, tokens)
            }"""
        onnx.save(onnx.parser.parse_model(text), self.path)

    def assert_squares(self, program, *lengths):
        for n in lengths:
            np.testing.assert_equal(program(tokens=np.arange(n))["y"], np.arange(n) ** 2)
        with self.assertRaisesRegex(hipdnn_go.Error, "out of range: 7"):
            program(tokens=np.full(lengths[-1], 7))

    def test_a_model_from_its_path_or_its_bytes(self):
        self.assert_squares(hipdnn_go.compile(self.path, "cpu", dims={"batch": range(1, 9)}), 1, 4, 3)
        self.assert_squares(hipdnn_go.compile(self.path.read_bytes(), "cpu", dims={"batch": 2}, precision="half"), 2)
        for flags, message in (({}, "batch.* not bound"), ({"precision": "int8"}, "choose float")):
            with self.assertRaisesRegex(hipdnn_go.Error, message):
                hipdnn_go.compile(self.path, "cpu", **flags)

    @unittest.skipUnless(os.environ.get("HIPDNNC"), "needs the command")
    def test_plans(self):
        plan = self.path.with_suffix(".plan")
        for sizes in ("1..8", "2,4"):
            flags = ["--dim", f"batch={sizes}", "--arch", "host", "-o", plan]
            subprocess.run([os.environ["HIPDNNC"], "compile", self.path, *flags], check=True, capture_output=True)
            self.assert_squares(program := hipdnn_go.compile(plan, "cpu"), 2, 4)
        with self.assertRaisesRegex(ValueError, "one of the sizes"):
            program(tokens=np.arange(3))
        with self.assertRaisesRegex(hipdnn_go.Error, "bad plan file"):
            hipdnn_go.compile(plan.read_bytes()[:-9], "cpu")
        with self.assertRaisesRegex(ValueError, "compiled already"):
            hipdnn_go.compile(plan, "cpu", "llvm")


class Package(unittest.TestCase):
    def test_engines_and_knobs_agree(self):
        inputs, want = arrays()
        for options in ({}, {"engine": "reference"}, {"knobs": {"hipdnn_go.fusion": False}}):
            program = hipdnn_go.compile(block(np.float32), "cpu", **options)
            np.testing.assert_allclose(program(**inputs, factor=3)["y"], want, atol=1e-4)
        y = np.zeros([8, 16], np.float32)
        self.assertIs(program(**inputs, factor=0, y=y)["y"], y)
        np.testing.assert_equal(y, 1)
        listed = hipdnn_go.engines(block(), "host")
        self.assertEqual([e["name"] for e in listed], ["HIPDNN_GO_HIP", "HIPDNN_GO_REFERENCE", "HIPDNN_GO_LLVM"])
        self.assertIn("hipdnn_go.tile", [k["id"] for k in listed[0]["knobs"]])

    def test_other_operations(self):
        g = hipdnn_go.Graph()
        x = g.input("x", [1, 1, 3, 3])
        g.output("sums", g.conv(x, g.input("w", [1, 1, 3, 3]), padding=[1, 1], stride=[2, 2]))
        g.output("means", g.attention(x * 0, x, x, scale=1, causal=True))
        x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
        got = hipdnn_go.compile(g.json().encode(), "cpu")(x=x, w=np.ones_like(x))
        np.testing.assert_equal(got["sums"].ravel(), [8, 12, 20, 24])
        np.testing.assert_allclose(got["means"][0, 0, :, 0], [0, 1.5, 3], atol=1e-6)

    def test_attention_without_a_scale_takes_the_root_of_the_head_size(self):
        keys = np.float32([[0] * 4, [np.log(9) / 4] * 4]).reshape(1, 1, 2, 4)
        given = {"q": np.ones([1, 1, 1, 4], np.float32), "k": keys, "v": np.float32([0, 20]).reshape(1, 1, 2, 1)}
        g = hipdnn_go.Graph()
        q, k, v = (g.input(name, array.shape) for name, array in given.items())
        g.output("known", g.op("Sdpa", "o", q=q, k=k, v=v)[0])
        g.output("inferred", g.op("Sdpa", "o", q=q * 1, k=k, v=v)[0])
        for got in hipdnn_go.compile(g, "cpu")(**given).values():
            np.testing.assert_allclose(got, 15, rtol=1e-5)

    def test_a_ragged_tensor_holds_only_its_rows(self):
        g = hipdnn_go.Graph()
        offsets = g.input("offsets", [3], "int32")
        g.output("y", g.input("x", [2, 1, 50]) * 2)
        graph = json.loads(g.json())
        for t in graph["tensors"]:
            if t.get("name") in ("x", "y"):
                t["ragged_offset_tensor_uid"] = offsets.uid
        for engine in ("hip", "reference"):
            program, y = hipdnn_go.compile(json.dumps(graph).encode(), "cpu", engine), np.zeros(8, np.float32)
            program(offsets=np.int32([0, 1, 4]), x=np.float32([1, 2, 3, 4]), y=y[:4])
            np.testing.assert_equal(y, [2, 4, 6, 8, 0, 0, 0, 0])
            with contextlib.suppress(hipdnn_go.Error):  # which the reference raises
                program(offsets=np.int32([0, 1, 40]), x=np.ones(50, np.float32), y=y[:4])
            np.testing.assert_equal(y[4:], 0)

    def test_one_program_serves_every_size(self):
        g = hipdnn_go.Graph()
        past, seq = g.dim("past", 0, 8), g.dim("seq", 1, 4)
        rows = g.op("ext.Concat", "y", a=g.input("past", [past, 2]), b=g.input("x", [seq, 2]), axis=0)[0]
        g.output("y", rows * g.input("gain", ["past + seq", 1]) + g.input("shift", [1, 1]))
        g.output("z", g.input("other", [seq]) + 1)
        for engine in ("hip", "reference"):
            program = hipdnn_go.compile(g, "cpu", engine)

            def call(past, seq, other, program=program):
                dims = {"past": [past, 2], "x": [seq, 2], "gain": [past + seq, 1], "shift": [1, 1], "other": [other]}
                given = {name: np.arange(np.prod(n), dtype=np.float32).reshape(n) + 1 for name, n in dims.items()}
                want = np.concatenate([given["past"], given["x"]]) * given["gain"] + 1
                np.testing.assert_equal(program(**given)["y"], want)

            for past_rows, new_rows in ((0, 1), (5, 3), (8, 4), (0, 1)):
                call(past_rows, new_rows, new_rows)
            with self.assertRaisesRegex(hipdnn_go.Error, r"past is 9, outside its range of 0\.\.8"):
                call(9, 1, 1)
            with self.assertRaisesRegex(ValueError, "seq, .* is 2 on axis 0 of 'x', 3 on axis 0 of 'other'"):
                call(1, 2, 3)

    def test_tensors_know_their_shapes(self):
        g = hipdnn_go.Graph()
        x = g.input("x", [g.dim("batch", 1, 8), 3, 9, 9])
        y = g.conv(x, g.input("w", [4, 3, 3, 3]), stride=[2, 2])
        self.assertEqual((x.shape, y.shape), (("batch", 3, 9, 9), ("batch", 4, 4, 4)))
        self.assertEqual(g.output("z", g.input("a", [2, 5]) @ g.input("b", [5, 7])).shape, (2, 7))
        with self.assertRaisesRegex(hipdnn_go.Error, "shape mismatch"):
            _ = (x + y).shape

    def test_refusals(self):
        inputs, _ = arrays()
        program, frozen = hipdnn_go.compile(block(), "cpu"), np.zeros([8, 16], np.float32)
        frozen.flags.writeable = False
        for change, message in (
            ({"w": inputs["w"].copy()}, "strides"),
            ({"x": inputs["x"].astype(np.float64)}, "not f64"),
            ({"x": inputs["x"][:4]}, r"not f32\(4, 32\)"),
            ({"x": None}, "'x' is missing"),
            ({"z": 1}, "has no"),
            ({"y": frozen}, "(?i)read-?only"),
            ({"bias": np.zeros(33, np.float32)[1:]}, "aligned"),
            ({"y": Foreign(frozen.copy(), change=lambda m: setattr(m, "flags", _dlpack.COPIED))}, "only a copy"),
            ({"x": Foreign(inputs["x"], change=lambda m: setattr(m, "major", 2))}, "version 2 of DLPack"),
            ({"x": Foreign(inputs["x"], change=lambda m: setattr(m.tensor, "lanes", 4))}, "4 lanes"),
        ):
            with self.assertRaisesRegex((ValueError, TypeError, BufferError, hipdnn_go.Error), message):
                program(**inputs | change, factor=1)
        program.close()
        with self.assertRaisesRegex(hipdnn_go.Error, "destroyed"):
            program(**inputs, factor=1)
        with self.assertRaisesRegex(hipdnn_go.Error, "from 0 up to 1") as caught:
            hipdnn_go.compile(block(), "cpu", knobs={"hipdnn_go.fusion": 2})
        self.assertEqual(caught.exception.status, "HIPDNN_STATUS_BAD_PARAM")

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_torch(self):
        import torch

        device = "cuda" if torch.cuda.is_available() else "cpu"
        inputs = {name: torch.from_numpy(a).to(device, torch.bfloat16) for name, a in arrays()[0].items()}

        def check(y):
            x, scale, bias, w = (t.float() for t in inputs.values())
            want = 1 - (torch.nn.functional.layer_norm(x, [32], scale, bias) @ w).relu() * 3
            self.assertEqual(y.dtype, torch.bfloat16)
            torch.testing.assert_close(y.float(), want, rtol=0, atol=0.02 * want.abs().max().item())

        program = hipdnn_go.compile(block(torch.bfloat16), device)
        check(program(**inputs, factor=3)["y"])
        if device == "cuda":
            with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
                y = program(**inputs, factor=3)["y"]
            inputs["x"].neg_()  # so that only a replay gives the right result
            captured.replay()
            check(y)
        with self.assertRaisesRegex(ValueError, "strides"):
            program(**inputs | {"w": inputs["w"].contiguous()}, factor=3)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_a_parameter_gets_its_gradient(self):
        import torch

        inputs = {name: torch.from_numpy(a) for name, a in arrays()[0].items()}
        x, scale, bias, w = inputs.values()
        leaves, dy = [t.requires_grad_() for t in (scale, w)], torch.randn(16, 8).T
        want = torch.autograd.grad(1 - (torch.layer_norm(x, [32], scale, bias) @ w).relu() * 3, leaves, dy)
        program = hipdnn_go.compile(block(), "cpu")
        for given in ({}, {"y": torch.empty(8, 16)}):
            y = program(**inputs, **given, factor=3)["y"]
            torch.testing.assert_close(torch.autograd.grad(y, leaves, dy), want, atol=1e-4, rtol=1e-4)
        with torch.no_grad():
            self.assertIsNone(program(**inputs, factor=3)["y"].grad_fn)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_torch_tensors_need_no_capsule(self):
        import torch

        class Refusing(torch.Tensor):
            def __dlpack__(self, **_):
                raise BufferError("as for a GPU that is not the current one")

        g = hipdnn_go.Graph()
        g.output("y", g.input("x", [16], "fp8_e4m3") + 1)
        x = torch.arange(16.0).to(torch.float8_e4m3fn).as_subclass(Refusing)
        self.assertEqual(hipdnn_go.compile(g, "cpu")(x=x)["y"].tolist(), list(range(1, 17)))
