"""Trains small forms of well-known architectures for one step through the back end, and compares with eager.

As a test it takes a seeded few. `python test_models.py --help` shows how to run them all.
"""

import argparse
import copy
import os
import random
import sys
import unittest
import warnings
from functools import partial

import torch
import transformers
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet, resnet

import hipdnn_go.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LEAST_COMPILED = 0.95


def vision(make, side=32):
    return lambda: (make(num_classes=10), {"x": torch.randn(4, 3, side, side)})


def text(name, labels=True, **sizes):
    def make():
        common = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
        kind = getattr(transformers, name)
        config = kind.config_class(vocab_size=101, use_cache=False, pad_token_id=0, **common | sizes)
        tokens, mask = torch.randint(1, 100, (2, 12)), torch.ones(2, 12, dtype=torch.long)
        mask[1, 9:] = 0
        return kind(config), {"input_ids": tokens, "attention_mask": mask} | ({"labels": tokens} if labels else {})

    return make


def whisper():
    sizes = {f"{half}_{key}": n for half in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 96))}
    special = {f"{token}_token_id": 1 for token in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(
        vocab_size=101, d_model=48, num_mel_bins=16, max_source_positions=20, use_cache=False, **sizes, **special
    )
    inputs = {"input_features": torch.randn(2, 16, 40), "labels": torch.randint(2, 100, (2, 6))}
    return transformers.WhisperForConditionalGeneration(config), inputs


inverted = partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
GROUPED = {"num_key_value_heads": 2}

ARCHITECTURES = {
    "resnet": vision(partial(resnet.ResNet, resnet.BasicBlock, [1, 1, 1, 1]), 64),
    "resnext": vision(partial(resnet.ResNet, resnet.Bottleneck, [1, 1, 1, 1], groups=8, width_per_group=4), 64),
    "alexnet": vision(models.AlexNet, 64),
    "squeezenet": vision(partial(models.SqueezeNet, "1_1"), 48),
    "densenet": vision(partial(models.DenseNet, 8, (2, 2), 16)),
    "shufflenet": vision(partial(models.ShuffleNetV2, [2, 1, 1], [8, 16, 32, 48, 64]), 64),
    "mobilenet_v2": vision(partial(models.MobileNetV2, inverted_residual_setting=[[1, 16, 1, 1], [4, 24, 2, 2]])),
    "mobilenet_v3": vision(
        partial(
            models.MobileNetV3, [inverted(16, 3, 16, 16, True, "RE", 1), inverted(16, 5, 48, 24, True, "HS", 2)], 64
        )
    ),
    "efficientnet": vision(
        partial(
            models.EfficientNet,
            [efficientnet.FusedMBConvConfig(1, 3, 1, 16, 16, 1), efficientnet.MBConvConfig(4, 5, 2, 16, 24, 2)],
            0,
            stochastic_depth_prob=0,
        )
    ),
    "regnet": vision(partial(models.RegNet, regnet.BlockParams([1, 2], [16, 32], [8, 8], [1, 1], [2, 2], 0.25))),
    "convnext": vision(
        partial(models.ConvNeXt, [convnext.CNBlockConfig(16, 32, 1), convnext.CNBlockConfig(32, None, 1)])
    ),
    "vit": vision(partial(models.VisionTransformer, 32, 8, 2, 2, 32, 64)),
    "swin": vision(partial(models.SwinTransformer, [4, 4], 16, [2, 2], [2, 2], [4, 4], stochastic_depth_prob=0), 40),
    "bert": text("BertForMaskedLM"),
    "deberta": text("DebertaV2ForMaskedLM", relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=8),
    "gpt2": text("GPT2LMHeadModel"),
    "gpt_neox": text("GPTNeoXForCausalLM"),
    "llama": text("LlamaForCausalLM", **GROUPED),
    "mistral": text("MistralForCausalLM", sliding_window=5, **GROUPED),
    "qwen3": text("Qwen3ForCausalLM", head_dim=16, **GROUPED),
    "gemma2": text("Gemma2ForCausalLM", head_dim=16, sliding_window=5, **GROUPED),
    "t5": text("T5ForConditionalGeneration", d_kv=16, d_ff=96, num_decoder_layers=1, decoder_start_token_id=0),
    "whisper": whisper,
}


def make(name, seed):
    """Takes dropout away, whose masks differ from eager's, and gives weights that start as constants some spread."""
    torch.manual_seed(seed)
    model, inputs = ARCHITECTURES[name]()
    for module in model.modules():
        for key in ("p", "dropout", "attention_dropout"):
            if isinstance(getattr(module, key, None), float):
                setattr(module, key, 0.0)
    for weight in model.parameters():
        if weight.min() == weight.max():
            weight.data.add_(torch.randn_like(weight), alpha=0.1)
    return model.train().to(DEVICE), {key: t.to(DEVICE) for key, t in inputs.items()}


def step(model, inputs, dtype, autocast=False, wrap=lambda model: model):
    """Returns the logits, and then all the gradients."""
    model = copy.deepcopy(model).to(dtype)
    inputs = {key: t.to(dtype) if t.is_floating_point() else t for key, t in inputs.items()}
    with torch.autocast(DEVICE, torch.bfloat16, autocast):
        result = wrap(model)(**inputs)
    if isinstance(result, torch.Tensor):
        logits, loss = result, torch.nn.functional.cross_entropy(result, torch.arange(len(result), device=DEVICE))
    else:
        logits, loss = result.logits, result.loss
    gradients = torch.autograd.grad(loss, [w for w in model.parameters() if w.requires_grad], materialize_grads=True)
    return logits.detach().double(), torch.cat([g.flatten() for g in gradients]).double()


def check(name, autocast=False, **flags):
    """A ReLU whose input rounds to the other side of zero changes a gradient outright, so a failure gets new data."""
    line, passed = check_once(name, 0, autocast, **flags)
    if not passed:
        second, passed = check_once(name, 1, autocast, **flags)
        line += f"\n  again, {second}"
    return line, passed


def check_once(name, seed, autocast, **flags):
    """Returns a line of figures, and whether we are within three times eager's own distance from eager in double."""
    model, inputs = make(name, seed)
    torch._dynamo.reset()
    hipdnn_go.torch.report(reset=True)
    ours = step(
        model, inputs, torch.float32, autocast, partial(torch.compile, backend=hipdnn_go.torch.backend, **flags)
    )
    eager, exact = step(model, inputs, torch.float32, autocast), step(model, inputs, torch.float64)
    errors = [[((t - want).norm() / want.norm()).item() for t in pair] for *pair, want in zip(ours, eager, exact)]
    report = hipdnn_go.torch.report()
    share = report.compiled / max(report.compiled + sum(f.nodes for f in report.fallbacks), 1)
    figures = "logits {:.1e} (eager {:.1e}), gradients {:.1e} (eager {:.1e})".format(*errors[0], *errors[1])
    passed = share >= LEAST_COMPILED and all(own <= max(3 * theirs, 1e-5) for own, theirs in errors)
    return f"{name}: {figures}. {report}", passed


class Models(unittest.TestCase):
    def test_a_seeded_one(self):
        name = random.Random(os.environ.get("HIPDNN_TEST_SEED", "")).choice(list(ARCHITECTURES))
        line, passed = check(name)
        self.assertTrue(passed, line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"all by default: {' '.join(ARCHITECTURES)}")
    parser.add_argument("--autocast", action="store_true", help="in bfloat16")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--engine")
    parser.add_argument("--graphs", help="a folder for the graphs, which hipdnnc can compile for other chips")
    flags = parser.parse_args()
    options, failed = {"engine": flags.engine, "graphs": flags.graphs}, False
    for name in flags.names or ARCHITECTURES:
        line, passed = check(name, flags.autocast, dynamic=flags.dynamic, options=options)
        print("ok" if passed else "FAILED", line, flush=True)
        failed |= not passed
    sys.exit(failed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
