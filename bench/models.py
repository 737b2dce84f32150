"""Exports public architectures to ONNX with seeded random weights.

Writes OUT/NAME.onnx, and for each batch OUT/NAME.BATCH.inputs and .outputs, as safetensors from ONNX Runtime.
With --length there are also files for each BATCHxLENGTH.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Inputs = dict[str, torch.Tensor]
Model = tuple[torch.nn.Module, Callable[[int], Inputs]]


class First(torch.nn.Module):
    """Returns the first result of one of transformers' models."""

    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None = None) -> Any:
        return self.inner(input_ids=input_ids, attention_mask=attention_mask)[0]


def images(side: int) -> Callable[[int], Inputs]:
    return lambda batch: {"x": torch.randn(batch, 3, side, side)}


def calibrated(model: torch.nn.Module, side: int) -> Model:
    """Gives batch norm the statistics of random images, without which the signal dies out or overflows."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)}
    for layer in momenta:
        layer.momentum = 1.0
        torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
        torch.nn.init.normal_(layer.bias, 0, 0.2)
    with torch.no_grad():
        model.train()(torch.randn(16, 3, side, side))
    for layer, momentum in momenta.items():
        layer.momentum = momentum
    return model, images(side)


def resnet50(small: bool) -> Model:
    from torchvision.models import resnet

    if not small:
        return calibrated(resnet.resnet50(), 224)
    model = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], num_classes=10, width_per_group=8)
    model.layer3, model.layer4, model.fc = torch.nn.Identity(), torch.nn.Identity(), torch.nn.Linear(512, 10)
    return calibrated(model, 32)


def mobilenet_v3(small: bool) -> Model:
    from torchvision.models import mobilenetv3

    if not small:
        return calibrated(mobilenetv3.mobilenet_v3_large(), 224)
    block = mobilenetv3.InvertedResidualConfig
    blocks = [block(16, 3, 16, 16, False, "RE", 1, 1, 1), block(16, 5, 48, 24, True, "HS", 2, 1, 1)]
    return calibrated(mobilenetv3.MobileNetV3(blocks, 32, num_classes=10), 32)


def vit_b16(small: bool) -> Model:
    from torchvision.models import VisionTransformer, vit_b_16

    model = VisionTransformer(32, 8, 2, 2, 64, 128, num_classes=10) if small else vit_b_16()
    return model, images(32 if small else 224)


def bert_base(small: bool) -> Model:
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    config, length = BertConfig(**sizes, vocab_size=100) if small else BertConfig(), 24 if small else 128

    def inputs(batch: int) -> Inputs:
        mask = torch.arange(length) < torch.randint(length // 2, length, (batch, 1))
        return {"input_ids": torch.randint(config.vocab_size, (batch, length)), "attention_mask": mask.long()}

    return First(BertModel(config, add_pooling_layer=False)), inputs


def llama(small: bool) -> Model:
    from transformers import LlamaConfig, LlamaForCausalLM

    width, hidden, layers, heads, words, length = (64, 96, 2, 4, 100, 24) if small else (2048, 5632, 4, 32, 32000, 128)
    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=max(heads // 8, 2),
        vocab_size=words,
        use_cache=False,
    )
    return First(LlamaForCausalLM(config)), lambda batch: {"input_ids": torch.randint(words, (batch, length))}


def convnext_t(small: bool) -> Model:
    from torchvision.models import convnext

    blocks = [convnext.CNBlockConfig(16, 32, 1), convnext.CNBlockConfig(32, None, 1)]
    model = convnext.ConvNeXt(blocks, num_classes=10) if small else convnext.convnext_tiny()
    return model, images(32 if small else 224)


def densenet121(small: bool) -> Model:
    from torchvision.models import densenet

    model = densenet.DenseNet(8, (2, 2), 16, num_classes=10) if small else densenet.densenet121()
    return calibrated(model, 32 if small else 224)


MODELS = {f.__name__: f for f in (resnet50, mobilenet_v3, vit_b16, bert_base, llama, convnext_t, densenet121)}


def build(name: str, small: bool) -> Model:
    torch.manual_seed(1)
    model, inputs = MODELS[name](small)
    with torch.no_grad():
        for key, weights in model.named_parameters():
            if weights.min() == weights.max():  # zeros and ones would hide a lost bias or scale
                weights.add_(torch.randn_like(weights), alpha=0.02)
            elif key.startswith("classifier") and weights.dim() == 2:  # or the result would be little but its bias
                torch.nn.init.kaiming_normal_(weights)
    return model.eval(), inputs


def resized(given: Inputs, length: int) -> Inputs:
    """Gives images other sides, and sequences another length."""
    if "x" in given:
        return {"x": torch.randn(len(given["x"]), 3, length, length + 5)}
    return {key: t.repeat(1, length // t.shape[1] + 1)[:, :length].contiguous() for key, t in given.items()}


def export(name: str, out: Path, small: bool, batches: list[int], dynamo: bool, lengths: list[int]) -> None:
    import onnxruntime
    from safetensors.numpy import save_file

    model, inputs = build(name, small)
    example, path = inputs(2), out / f"{name}.onnx"
    lengths = [] if name == "vit_b16" else lengths  # whose position table fixes the image's size
    axes = {0: "batch"}
    if lengths:
        axes |= {2: "height", 3: "width"} if "x" in example else {1: "seq"}
    options: dict[str, Any] = {"dynamic_axes": dict.fromkeys(example, axes), "opset_version": 17}
    if dynamo:
        # The exporter's own folding of batch norm mixes up the biases of two convolutions that share an input.
        options = {"dynamic_shapes": [axes for _ in example], "verbose": False, "optimize": name != "resnet50"}
    torch.onnx.export(
        model, tuple(example.values()), path, input_names=list(example), output_names=["y"], dynamo=dynamo, **options
    )
    session = onnxruntime.InferenceSession(path)
    cases = {str(batch): inputs(batch) for batch in batches}
    cases |= {f"{batch}x{length}": resized(inputs(batch), length) for batch in batches for length in lengths}
    for size, tensors in cases.items():
        given = {key: t.numpy() for key, t in tensors.items()}
        save_file(given, out / f"{name}.{size}.inputs")
        save_file({"y": session.run(["y"], given)[0]}, out / f"{name}.{size}.outputs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(MODELS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--length", type=int, nargs="+", default=[], help="leave sequences and image sides symbolic")
    parser.add_argument("--small", action="store_true", help="few and narrow layers")
    parser.add_argument("--traced", action="store_true", help="use PyTorch's older exporter, at opset 17")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names or MODELS:
        export(name, args.out, args.small, args.batch, not args.traced, args.length)


if __name__ == "__main__":
    main()
