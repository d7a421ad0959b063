"""The LSTM's recurrence in Triton. cuDNN's own cannot be captured beside the rest of the step.

Shapes: T plays, B sessions, D hidden size, which is a power of two.
"""

from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor, nn

Block: TypeAlias = tl.tensor
"""A kernel's pointer, number or block of them."""
SESSIONS = 16
"""How many one program takes."""


@triton.jit
def _tanh(x: Block) -> Block:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _lstm_forward(
    gates: Block,
    weight: Block,
    hidden: Block,
    cells: Block,
    T: Block,
    B: Block,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`gates` [T, B, 4D] come in as the input's share, and are left as the activations."""
    b, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)
    real, tile = (b < B)[:, None], weight + d[None, :] * D + d[:, None]
    wi, wf = tl.load(tile), tl.load(tile + D * D)
    wg, wo = tl.load(tile + 2 * D * D), tl.load(tile + 3 * D * D)
    h, c = tl.zeros((BLOCK, D), wi.dtype), tl.zeros((BLOCK, D), tl.float32)
    for t in range(T):
        row = (t * B + b)[:, None]
        at, out = gates + row * 4 * D + d[None, :], row * D + d[None, :]
        i = tl.sigmoid(tl.dot(h, wi) + tl.load(at, real, 0.0))
        f = tl.sigmoid(tl.dot(h, wf) + tl.load(at + D, real, 0.0))
        g = _tanh(tl.dot(h, wg) + tl.load(at + 2 * D, real, 0.0))
        o = tl.sigmoid(tl.dot(h, wo) + tl.load(at + 3 * D, real, 0.0))
        c = f * c + i * g
        h = (o * _tanh(c)).to(wi.dtype)
        tl.store(at, i, real)
        tl.store(at + D, f, real)
        tl.store(at + 2 * D, g, real)
        tl.store(at + 3 * D, o, real)
        tl.store(hidden + out, h, real)
        tl.store(cells + out, c, real)


@triton.jit
def _lstm_backward(
    by_gates: Block,
    gates: Block,
    weight: Block,
    by_hidden: Block,
    cells: Block,
    T: Block,
    B: Block,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)
    real, tile = (b < B)[:, None], weight + d[:, None] * D + d[None, :]
    wi, wf = tl.load(tile), tl.load(tile + D * D)
    wg, wo = tl.load(tile + 2 * D * D), tl.load(tile + 3 * D * D)
    dh, dc = tl.zeros((BLOCK, D), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    for back in range(T):
        t = T - 1 - back
        row = (t * B + b)[:, None]
        at, out = row * 4 * D + d[None, :], row * D + d[None, :]
        i = tl.load(gates + at, real, 0.0).to(tl.float32)
        f = tl.load(gates + at + D, real, 0.0).to(tl.float32)
        g = tl.load(gates + at + 2 * D, real, 0.0).to(tl.float32)
        o = tl.load(gates + at + 3 * D, real, 0.0).to(tl.float32)
        squashed = _tanh(tl.load(cells + out, real, 0.0))
        before = tl.load(cells + out - B * D, real & (row >= B), 0.0)
        dh += tl.load(by_hidden + out, real, 0.0)
        dc += dh * o * (1 - squashed * squashed)
        di, df = (dc * g * i * (1 - i)).to(wi.dtype), (dc * before * f * (1 - f)).to(wi.dtype)
        dg, do = (dc * i * (1 - g * g)).to(wi.dtype), (dh * squashed * o * (1 - o)).to(wi.dtype)
        tl.store(by_gates + at, di, real)
        tl.store(by_gates + at + D, df, real)
        tl.store(by_gates + at + 2 * D, dg, real)
        tl.store(by_gates + at + 3 * D, do, real)
        dh = tl.dot(do, wo, tl.dot(dg, wg, tl.dot(df, wf, tl.dot(di, wi))))
        dc *= f


class Recurrence(torch.autograd.Function):
    """An LSTM layer from a zero state, given the input's share of the gates, which it overwrites.

    A program keeps the recurrent weights on chip (128 KiB at D = 128 in bf16) for all T plays.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor) -> Tensor:
        (plays, sessions, _), width = gates.shape, weight.shape[1]
        hidden = gates.new_empty(plays, sessions, width)
        cells = torch.empty_like(hidden, dtype=torch.float32)
        _lstm_forward[(triton.cdiv(sessions, SESSIONS),)](
            gates,
            weight,
            hidden,
            cells,
            plays,
            sessions,
            width,
            SESSIONS,
            num_warps=8,
            num_stages=1,
        )
        ctx.save_for_backward(gates, weight, hidden, cells)
        return hidden

    @staticmethod
    def backward(ctx: Any, by_hidden: Tensor) -> tuple[Tensor, Tensor]:
        gates, weight, hidden, cells = ctx.saved_tensors
        (plays, sessions, width), by_gates = hidden.shape, torch.empty_like(gates)
        _lstm_backward[(triton.cdiv(sessions, SESSIONS),)](
            by_gates,
            gates,
            weight,
            by_hidden.contiguous(),
            cells,
            plays,
            sessions,
            width,
            SESSIONS,
            num_warps=8,
            num_stages=1,
        )
        return by_gates, by_gates[1:].flatten(0, 1).T @ hidden[:-1].flatten(0, 1)


def layer(module: nn.RNNBase, inputs: Tensor) -> Tensor:
    by_input, by_state, bias, second_bias = module.parameters()
    gates = F.linear(inputs, by_input.to(inputs.dtype), (bias + second_bias).to(inputs.dtype))
    outputs: Tensor = Recurrence.apply(gates, by_state.to(inputs.dtype))  # type: ignore[no-untyped-call]
    return outputs
