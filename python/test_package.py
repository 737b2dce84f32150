"""capi's Go test runs this against the installed wheel. The part for PyTorch runs where that is installed."""

import importlib.util
import unittest

import numpy as np

import hipdnn_go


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
