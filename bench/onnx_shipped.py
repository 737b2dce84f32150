"""Writes models as ONNX Runtime's tools and torchvision ship them, in the folders that onnx_cases.py does.

They are a BERT that ONNX Runtime has optimised, a decoder with 4-bit weights, a ResNet in both forms of int8, and
a detector. Their weights are seeded random numbers.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import onnx
import torch
from onnx_cases import record
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
from onnxruntime.transformers import optimizer


def export(model: torch.nn.Module, inputs: models.Inputs, path: Path, **flags: Any) -> dict[str, Any]:
    torch.onnx.export(
        model, tuple(inputs.values()), path, input_names=list(inputs), opset_version=17, dynamo=False, **flags
    )
    return {name: t.numpy() for name, t in inputs.items()}


def exported(name: str, path: Path) -> dict[str, Any]:
    model, inputs = models.build(name, small=True)
    return export(model, inputs(2), path)


def optimised_bert(path: Path) -> dict[str, Any]:
    inputs = exported("bert_base", path)
    optimizer.optimize_model(str(path), "bert", num_heads=2, hidden_size=64, opt_level=2).save_model_to_file(str(path))
    return inputs


def decoder_in_4_bits(path: Path) -> dict[str, Any]:
    models.export("llama", path.parent, small=True, batches=[], dynamo=True, lengths=[])
    (path.parent / "llama.onnx").rename(path)
    fixed, inputs = onnx.load(path), {"input_ids": torch.randint(100, (2, 24)).numpy()}
    make_dim_param_fixed(fixed.graph, "batch", 2)
    quantizer = MatMulNBitsQuantizer(fixed, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return inputs


def quantised_resnet(form: quantization.QuantFormat) -> Callable[[Path], dict[str, Any]]:
    def write(path: Path) -> dict[str, Any]:
        inputs = exported("resnet50", path)
        batches = iter([inputs])
        reader = argparse.Namespace(get_next=lambda: next(batches, None))
        quantization.quantize_static(path, path, reader, form, per_channel=True, reduce_range=True)
        return inputs

    return write


def detector(path: Path) -> dict[str, Any]:
    from torchvision.models import detection

    torch.manual_seed(1)
    layers = [torch.nn.Conv2d(3, 16, 7, 4, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 32, 3, 2, 1), torch.nn.ReLU()]
    backbone: Any = torch.nn.Sequential(*layers)
    backbone.out_channels = 32
    anchors = detection.anchor_utils.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    limits = {"rpn_pre_nms_top_n_test": 60, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 25}
    model = detection.FasterRCNN(backbone, 3, min_size=64, max_size=64, rpn_anchor_generator=anchors, **limits)
    for weight in (model.rpn.head.cls_logits.weight, model.roi_heads.box_predictor.cls_score.weight):
        torch.nn.init.normal_(weight)  # so that no two scores are within a rounding of each other
    return export(model.eval(), {"x": torch.rand(1, 3, 64, 64)}, path, output_names=["boxes", "labels", "scores"])


WRITERS = {
    "optimised_bert": optimised_bert,
    "decoder_in_4_bits": decoder_in_4_bits,
    "resnet_in_qdq": quantised_resnet(quantization.QuantFormat.QDQ),
    "resnet_in_qlinear": quantised_resnet(quantization.QuantFormat.QOperator),
    "detector": detector,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(WRITERS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.names or WRITERS:
        (args.out / name).mkdir(parents=True, exist_ok=True)
        record(args.out / name, WRITERS[name](args.out / name / "model.onnx"))


if __name__ == "__main__":
    main()
