"""A plain GEMM and a plain causal flash attention in Triton, for counts.py. They are compiled and never run."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    SIZE: tl.constexpr,
    B_ALONG_K: tl.constexpr,
    TILE: tl.constexpr,
    TILE_K: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    depth = tl.arange(0, TILE_K)
    a_offsets = rows * SIZE + depth[None, :]
    if B_ALONG_K:
        b_offsets, b_step = columns * SIZE + depth[:, None], TILE_K
    else:
        b_offsets, b_step = depth[:, None] * SIZE + columns, TILE_K * SIZE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for step in range(SIZE // TILE_K):
        sums = tl.dot(tl.load(a + step * TILE_K + a_offsets), tl.load(b + step * b_step + b_offsets), sums)
    tl.store(c + rows * SIZE + columns, sums.to(tl.bfloat16))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    LENGTH: tl.constexpr,
    HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """The steps below the diagonal are a loop of their own, which needs no mask."""
    head, first_row = tl.program_id(1) * LENGTH * HEAD, tl.program_id(0) * QUERIES
    rows, keys, channels = first_row + tl.arange(0, QUERIES), tl.arange(0, KEYS), tl.arange(0, HEAD)
    own = head + rows[:, None] * HEAD + channels[None, :]
    queries = tl.load(q + own)
    row_max = tl.full((QUERIES,), float("-inf"), tl.float32)
    row_sum = tl.zeros((QUERIES,), tl.float32)
    sums = tl.zeros((QUERIES, HEAD), tl.float32)
    for masked in tl.static_range(2):
        for first_key in range(first_row * masked, first_row + QUERIES * masked, KEYS):
            tile = head + (first_key + keys[:, None]) * HEAD + channels[None, :]
            scores = tl.dot(queries, tl.trans(tl.load(k + tile))) * (LOG2_E * HEAD**-0.5)
            if masked:
                scores = tl.where(first_key + keys[None, :] <= rows[:, None], scores, float("-inf"))
            new_max = tl.maximum(row_max, tl.max(scores, 1))
            weights, rescale = tl.exp2(scores - new_max[:, None]), tl.exp2(row_max - new_max)
            row_sum, row_max = row_sum * rescale + tl.sum(weights, 1), new_max
            sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + tile), sums * rescale[:, None])
    tl.store(o + own, (sums / row_sum[:, None]).to(tl.bfloat16))


def code_object(kernel: triton.JITFunction, chip: str, waves: int, constants: dict[str, int]) -> bytes:
    """Pointers are to bfloat16, aligned, and within 2 GiB, as Triton's own launcher would find them."""
    pointers = [name for name in kernel.arg_names if name not in constants]
    signature = dict.fromkeys(pointers, "*bf16") | dict.fromkeys(constants, "constexpr")
    facts = {(i,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for i in range(len(pointers))}
    target = GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)
    options = {"num_warps": waves, "num_stages": 2, "matrix_instr_nonkdim": 16}
    compiled = triton.compile(ASTSource(kernel, signature, constants, facts), target, options)
    return bytes(compiled.asm["hsaco"])


def compile_gemm(chip: str, b_along_k: bool) -> bytes:
    tile, tile_k, waves = (256, 64, 8) if chip.startswith("gfx9") else (128, 32, 4)
    return code_object(gemm, chip, waves, {"SIZE": 4096, "B_ALONG_K": b_along_k, "TILE": tile, "TILE_K": tile_k})


def compile_attention(chip: str) -> bytes:
    queries, keys = (256, 64) if chip.startswith("gfx9") else (128, 32)
    return code_object(attention, chip, 8, {"LENGTH": 2048, "HEAD": 128, "QUERIES": queries, "KEYS": keys})
