"""Saves a language model with seeded weights as transformers does, for examples/llm.

    checkpoints.py llama|qwen2|qwen3 FOLDER [--full]

Beside it, expected.json holds what transformers makes of some prompts in float. With --full, the model has the sizes of
Llama-3.2-1B.
"""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
TEXT = "A kernel reads its tile,   and it's the 1024 threads that write the next one.\n\nCafe\u0301 naïve 行列 "
PROMPTS = [" ".join(str(i * i) for i in range(250)), TEXT, "<|mark|>the tile"]
SMALL = {"vocab_size": 320, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
FULL = {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
NEW_TOKENS, SCALE_BLOCK = 70, 32


def make_tokenizer(family: str) -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = tokenizers.pre_tokenizers
    tokenizer.pre_tokenizer = steps.Sequence(
        [steps.Split(tokenizers.Regex(WORDS), "isolated"), steps.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=300, initial_alphabet=steps.ByteLevel.alphabet())
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.add_special_tokens(["<|begin|>", "<|mark|>"])
    if family == "llama":
        begin = ("<|begin|>", tokenizer.token_to_id("<|begin|>"))
        template = tokenizers.processors.TemplateProcessing(single="<|begin|> $A", special_tokens=[begin])
        tokenizer.post_processor = tokenizers.processors.Sequence([tokenizers.processors.ByteLevel(), template])
    else:
        tokenizer.normalizer = tokenizers.normalizers.NFC()
    return tokenizer


def make_model(family: str, full: bool) -> Any:
    options: dict[str, Any] = dict(FULL if full else SMALL, tie_word_embeddings=family == "llama")
    options.update(num_attention_heads=32 if full else 4, num_key_value_heads=8 if full else 2)
    if family == "llama":
        options["max_position_embeddings"] = 131072
        options["rope_parameters"] = {
            "rope_type": "llama3",
            "rope_theta": 5e5,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192 if full else 256,
        }
    if family == "qwen3":
        options["head_dim"] = 64 if full else 32
    torch.manual_seed(0)
    if full and torch.cuda.is_available():
        torch.set_default_device("cuda")
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **options))
    # Its own start, with tiny weights, no bias and scales of 1, would hide most faults.
    for name, weight in model.named_parameters():
        spread = weight.shape[1] ** -0.5 if weight.dim() == 2 else 0.2
        weight.normal_(1 if "norm" in name else 0, spread)
    return model.eval()


def expect(model: Any, tokenizer: Any, count: int) -> list[dict[str, Any]]:
    expected = []
    for prompt in PROMPTS:
        tokens = tokenizer.encode(prompt).ids
        settings = transformers.GenerationConfig(max_new_tokens=count, output_logits=True, return_dict_in_generate=True)
        result = model.generate(torch.tensor([tokens]), generation_config=settings)
        greedy = result.sequences[0, len(tokens) :].tolist()
        expected.append({"Prompt": prompt, "Tokens": tokens, "Greedy": greedy, "Logits": result.logits[0][0].tolist()})
    return expected


def rounded_to_four_bits(model: Any) -> Any:
    """Returns a copy whose linear layers are as ops.Quantize leaves them, with a bfloat16 scale for each block."""
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            blocks = layer.weight.unflatten(1, (-1, SCALE_BLOCK))
            greatest = blocks.abs().amax(2, keepdim=True)
            near = (greatest / 7).bfloat16()
            too_small = near.float() * 7 < greatest  # which is exact, where a GPU's division by a scalar is not
            scales = torch.where(too_small, near.nextafter(torch.full_like(near, torch.inf)), near).float()
            layer.weight = torch.nn.Parameter(((blocks / scales).round() * scales).flatten(1))
    return model


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["llama", "qwen2", "qwen3"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--full", action="store_true")
    args = parser.parse_args()
    tokenizer, model = make_tokenizer(args.family), make_model(args.family, args.full)
    for weight in model.parameters():
        weight.copy_(weight.bfloat16())
    model.generation_config.eos_token_id = None
    expected = expect(model, tokenizer, 4 if args.full else NEW_TOKENS)
    for e, narrow in zip(expected, expect(rounded_to_four_bits(model), tokenizer, 1), strict=True):
        e["FourBitLogits"] = narrow["Logits"]

    # One sequence is to end early, while another goes on to the last token.
    others = {e["Greedy"][0] for e in expected} | set(expected[0]["Greedy"])
    model.config.eos_token_id = end = next((t for t in expected[2]["Greedy"] if t not in others), None)
    for e in expected:
        e["Greedy"] = e["Greedy"][: (e["Greedy"] + [end]).index(end)]
        e["Text"] = tokenizer.decode(e["Greedy"], skip_special_tokens=False)

    model.bfloat16().save_pretrained(args.folder, max_shard_size="1GB" if args.full else "100KB")
    tokenizer.save(str(args.folder / "tokenizer.json"))
    (args.folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
