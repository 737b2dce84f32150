"""What torch.compile promises with our back end, beyond single operators."""

import copy
import os
import tempfile
import threading
import unittest
import unittest.mock

import torch
import torch.nn.functional as F
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import hipdnn_go.torch
from hipdnn_go.torch import _region, _release

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compiled(function, **flags):
    return torch.compile(function, backend=hipdnn_go.torch.backend, fullgraph=True, **flags)


def randn(*shape, **flags):
    return torch.randn(shape, device=DEVICE, **flags)


def gradients(output, *inputs):
    return torch.autograd.grad(output, inputs, torch.linspace(-1, 2, output.numel()).view(output.shape).to(output))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.qkv = nn.Embedding(20, 32), nn.LayerNorm(32), nn.Linear(32, 96)

    def forward(self, tokens):
        x = self.table(tokens)
        q, k, v = (t.unflatten(2, (2, 16)).transpose(1, 2) for t in self.qkv(self.norm(x)).chunk(3, 2))
        return x + F.gelu(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))


class TwoBuckets(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(600, 600), nn.Linear(600, 600)

    def forward(self, x):
        return self.second(self.first(x).tanh()).tanh()


class Doubled(torch.utils.data.Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 4

    def __getitem__(self, i):
        return self.function(torch.full([3], float(i)))


class Backend(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        torch._dynamo.reset()
        hipdnn_go.torch.report(reset=True)
        self.builds = self.enterContext(unittest.mock.patch.object(_region, "build", wraps=_region.build))

    def assert_all_compiled(self):
        report = hipdnn_go.torch.report()
        self.assertEqual(report.fallbacks, [])
        self.assertGreater(report.compiled, 0)

    def test_one_compile_trains_at_every_size(self):
        model = Block().to(DEVICE)
        fast = compiled(model, dynamic=True)
        for batch, length in ((3, 5), (2, 17), (7, 4)):
            tokens = torch.randint(20, (batch, length), device=DEVICE)
            got, want = fast(tokens), model(tokens)
            assert_close(got, want)
            assert_close(gradients(got, *model.parameters()), gradients(want, *model.parameters()), atol=1e-4, rtol=0)
        self.assertEqual(self.builds.call_count, 2)
        self.assert_all_compiled()

    def test_a_size_beyond_the_range_compiles_a_wider_one(self):
        fast = compiled(lambda x, n: x.cumsum(0) * n + x.shape[0], dynamic=True)
        for length, n, builds in ((4, 3, 1), (200, 7, 1), (5000, 2, 2), (9, 5, 2), (9, -5, 3)):
            x = torch.arange(length, device=DEVICE)
            assert_close(fast(x, n), x.cumsum(0) * n + length)
            self.assertEqual(self.builds.call_count, builds)
        self.assert_all_compiled()

    def test_what_we_lack_runs_in_pytorch_and_is_reported(self):
        def function(x):
            return (x.exp() + 1).lgamma().t().tanh() * x.t()

        x = randn(3, 4, requires_grad=True)
        got, want = compiled(function)(x), function(x)
        assert_close((got, gradients(got, x)), (want, gradients(want, x)))
        report = hipdnn_go.torch.report()
        self.assertEqual({f.operator for f in report.fallbacks}, {"aten.lgamma", "aten.digamma"})
        self.assertIn("1 × aten.digamma: not supported: this operator", str(report))

    def test_views_share_memory_and_strides_are_eagers(self):
        def function(x, y):
            total = x + y
            return x[1:].t(), total, total[:, 1], y * 2

        x, y = randn(5, 9)[1:, 1::2], randn(4, 4).t()
        got, want = compiled(function)(x, y), function(x, y)
        assert_close(got, want, check_stride=True)
        self.assertEqual(got[0].data_ptr(), want[0].data_ptr())
        got[1].zero_()
        self.assertFalse(got[2].any())
        self.assert_all_compiled()

    def test_a_global_pool_with_channels_last_stays_in_its_region(self):
        def function(x):
            return F.adaptive_avg_pool2d(x.tanh(), 1)

        x = randn(2, 8, 3, 5).to(memory_format=torch.channels_last).requires_grad_()
        got, want = compiled(function)(x), function(x)
        assert_close(got, want, check_stride=True)
        assert_close(gradients(got, x), gradients(want, x))
        self.assert_all_compiled()

    def test_a_large_backward_pass_frees_activations_before_it_ends(self):
        self.enterContext(unittest.mock.patch.object(_release, "LEAST_SAVED_BYTES", 1))
        model = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(32, 32), nn.Tanh()))).to(DEVICE)
        x, call, storages, freed = randn(64, 32), _region.Region.__call__, [], []

        def watch(region, sizes, tensors):
            freed.append(sum(storage.expired() for storage in storages))
            storages.extend(StorageWeakRef(t.untyped_storage()) for t in tensors)
            return call(region, sizes, tensors)

        output = compiled(model)(x)
        with unittest.mock.patch.object(_region.Region, "__call__", watch):
            got = gradients(output, *model.parameters())
        assert_close(got, gradients(model(x), *model.parameters()))
        self.assertEqual(len(freed), 2)
        self.assertGreater(freed[1], 0)
        self.assert_all_compiled()

    def test_the_regions_of_a_graph_compile_at_the_same_time(self):
        both, build = threading.Barrier(2, timeout=60), _region.build

        def meet(*args):
            both.wait()
            return build(*args)

        def function(x):
            return torch.special.bessel_j0(x.tanh()).exp()

        x = randn(9)
        with unittest.mock.patch.object(_region, "build", meet), unittest.mock.patch("os.cpu_count", lambda: 2):
            assert_close(compiled(function)(x), function(x))
        self.assertEqual(self.builds.call_count, 2)

    def test_a_cross_entropy_saves_its_logits_and_no_floats_of_their_size(self):
        x, labels = randn(8, 50, dtype=torch.bfloat16, requires_grad=True), torch.arange(8, device=DEVICE)
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            compiled(lambda x: F.cross_entropy(x.float(), labels))(x)
        self.assertEqual([t.dtype for t in saved if t.numel() == x.numel()], [torch.bfloat16])

    def test_inputs_change_in_place(self):
        def function(cache, row, at):
            before = cache.sum(1)
            cache[at] = row
            return before + cache.sum(1)

        fast, at = compiled(function), torch.tensor([2], device=DEVICE)
        for offset in (0, 1):  # the second is not aligned
            ours, row = randn(33)[offset:][:32].view(4, 8), randn(8)
            theirs = ours.clone()
            assert_close((fast(ours, row, at), ours), (function(theirs, row, at), theirs))
        self.assert_all_compiled()

    def test_inputs_that_overlap(self):
        def function(a, b):
            a.mul_(2)
            return a + b

        ours = randn(9)
        theirs = ours.clone()
        assert_close((compiled(function)(ours[:8], ours[1:]), ours), (function(theirs[:8], theirs[1:]), theirs))

    def test_batch_norm_keeps_its_running_statistics(self):
        theirs = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)).to(DEVICE)
        ours = copy.deepcopy(theirs)
        fast = compiled(ours)
        for _ in range(2):
            x = randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
            assert_close(fast(x), theirs(x), check_stride=True)
        assert_close(ours.state_dict(), theirs.state_dict())
        self.assert_all_compiled()

    def test_scalars_and_empty_tensors(self):
        def function(x, nothing, scale, factor):
            return torch.cat([x, nothing]) * scale * factor, nothing + 1, nothing.sum()

        fast = compiled(function)
        for factor in (0.5, 0.25, 3.0):
            args = randn(2, 3), randn(0, 3), torch.tensor(2.0), factor
            assert_close(fast(*args), function(*args))

    def test_autocast(self):
        model, tokens = Block().to(DEVICE), torch.randint(20, (2, 8), device=DEVICE)
        exact = model(tokens)
        with torch.autocast(DEVICE, torch.bfloat16):
            got, eager = compiled(model)(tokens), model(tokens)
        self.assertEqual(got.dtype, eager.dtype)
        parameters = list(model.parameters())
        for ours, want in zip(
            (got, *gradients(got, *parameters)), (exact, *gradients(exact, *parameters)), strict=True
        ):
            self.assertLess((ours - want).norm() / want.norm(), 0.02)
        self.assert_all_compiled()

    def test_dropout(self):
        fast = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
        x = torch.ones(20000, device=DEVICE, requires_grad=True)
        torch.manual_seed(1)
        (first, second), (later, _) = fast(x), fast(x)
        self.assertAlmostEqual((first == 0).float().mean().item(), 0.25, delta=0.015)
        for other in (second, later):
            self.assertAlmostEqual(((first == 0) & (other == 0)).float().mean().item(), 0.25**2, delta=0.01)
        assert_close(first.max().item(), 4 / 3)
        assert_close(torch.autograd.grad(first.sum(), x)[0], first)
        torch.manual_seed(1)
        assert_close(fast(x)[0], first)
        self.assert_all_compiled()

    def test_attentions_gradient_uses_the_same_dropout(self):
        def attend(q, k, v):
            return F.scaled_dot_product_attention(q, k, v, dropout_p=0.5)

        # With these values the result is the weights themselves.
        q, k, v = randn(1, 2, 16, 16), randn(1, 2, 16, 16), torch.eye(16, device=DEVICE).repeat(1, 2, 1, 1)
        for function in (attend, lambda *args: checkpoint(attend, *args, use_reentrant=False)):
            weights = compiled(function)(q, k, v.requires_grad_())
            kept = weights != 0
            self.assertAlmostEqual(kept.float().mean().item(), 0.5, delta=0.1)
            assert_close(weights, (q @ k.mT / 4).softmax(3) * kept * 2)
            dy = randn(1, 2, 16, 16)
            assert_close(torch.autograd.grad(weights, v, dy)[0], weights.mT @ dy)

    def test_only_a_constant_causal_mask_is_replaced(self):
        def attend(q, k, v, mask_of):
            places = torch.arange(20, device=DEVICE)
            return F.scaled_dot_product_attention(q, k, v, mask_of(places[:, None] - places))

        tensors = [randn(2, 2, 20, 16, requires_grad=True) for _ in range(3)]
        causal = torch.ones(20, 20, dtype=torch.bool, device=DEVICE).tril()
        for mask_of, replaced in (
            (lambda past: past >= 0, True),
            (lambda past: torch.where(past >= 0, 0.0, torch.finfo().min).expand(2, 1, 20, 20), True),
            (lambda past: past >= -1, False),
            (lambda past: (past >= 0)[-1:], False),
            (lambda past: causal, False),
        ):
            torch._dynamo.reset()
            with unittest.mock.patch.object(hipdnn_go.torch, "partition", wraps=hipdnn_go.torch.partition) as seen:
                got, want = compiled(attend)(*tensors, mask_of), attend(*tensors, mask_of)
                assert_close((got, gradients(got, *tensors)), (want, gradients(want, *tensors)))
            nodes = [n for call in seen.call_args_list for n in call.args[0].graph.nodes if "hipdnn" in str(n.target)]
            self.assertEqual([n.args[3] is None for n in nodes], [replaced] * 2)

    def test_attention_within_a_branch(self):
        def attend(q):
            return F.scaled_dot_product_attention(q, q, q).contiguous()  # both branches must give the same strides

        def function(q):
            return torch.cond(q.sum() > 0, attend, torch.sin, (q,))

        q = randn(1, 2, 4, 8).abs()
        assert_close(compiled(function)(q), F.scaled_dot_product_attention(q, q, q))

    @unittest.skipUnless(DEVICE == "cpu", "an assertion on a GPU ends the process's use of it")
    def test_an_index_out_of_range_is_an_error(self):
        table = randn(4, 2)
        for function, bad in ((F.embedding, -1), (F.embedding, 4), (lambda i, table: table[i], -5)):
            fast = compiled(lambda i, table, function=function: function(i, table) + 1)
            assert_close(fast(torch.tensor([3]), table), table[3:] + 1)
            with self.assertRaisesRegex(RuntimeError, "out of range"):
                fast(torch.tensor([bad]), table)

    def test_distributed_data_parallel(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(unittest.mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"))
        torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=0, world_size=1)
        self.addCleanup(torch.distributed.destroy_process_group)
        theirs = TwoBuckets().to(DEVICE)
        ours, x = copy.deepcopy(theirs), randn(2, 600)
        wrapped = nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1)
        torch.compile(wrapped, backend=hipdnn_go.torch.backend)(x).sum().backward()
        theirs(x).sum().backward()
        assert_close([p.grad for p in ours.parameters()], [p.grad for p in theirs.parameters()])
        self.assertEqual(self.builds.call_count, 4, "a forward and a backward graph for each bucket")
        self.assert_all_compiled()

    @unittest.skipUnless(DEVICE == "cpu", "once a GPU is in use, Dynamo itself cannot trace in a forked process")
    def test_a_data_loaders_forked_workers(self):
        fast = compiled(lambda x: x * 2)
        fast(torch.zeros(3))
        loader = torch.utils.data.DataLoader(
            Doubled(fast), 2, num_workers=2, multiprocessing_context="fork", timeout=60
        )
        self.assertEqual([fast(batch[0]).tolist()[0] for batch in loader], [0, 8])

    def test_an_emulated_chip_and_bad_options(self):
        a, b = torch.randn(32, 64).half(), torch.randn(64, 32).half()
        got = compiled(lambda a, b: (a @ b).relu(), options={"device": "host:gfx942"})(a, b)
        assert_close(got, (a.float() @ b.float()).relu().half())
        for flags, message in (({"options": {"fast": 1}}, "no options"), ({"mode": "max-autotune"}, "no mode")):
            with self.assertRaisesRegex(Exception, message):
                compiled(torch.neg, **flags)(a)

    @unittest.skipUnless(DEVICE == "cuda", "needs a GPU")
    def test_within_a_captured_graph(self):
        model, tokens = Block().to(DEVICE), torch.randint(20, (2, 8), device=DEVICE)
        fast = compiled(model)
        with torch.no_grad():
            fast(tokens)
            with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
                got = fast(tokens)
            tokens.copy_(tokens.flip(1))
            captured.replay()
            assert_close(got, model(tokens))
