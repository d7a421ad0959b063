"""What can be known of the GPU's step without a GPU. `test_kernels` runs these."""

import sys
from dataclasses import dataclass

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from seqrec_model.kernels import plain, triton_lstm, triton_tables
from seqrec_model.kernels.gpu import TRITON
from seqrec_model.kernels.interface import Uses
from seqrec_model.settings import ModelSettings
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import CPU, World
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper
from seqrec_model.training.tuning import difference
from tests.model import making
from tests.model.watching import Watching

KERNELS = [
    (triton_lstm._lstm_forward, "*bf16 *bf16 *bf16 *fp32 i32 i32", 128, 16, 8),
    (triton_lstm._lstm_backward, "*bf16 *bf16 *bf16 *bf16 *fp32 i32 i32", 128, 16, 8),
    (triton_tables._walk, "*fp32 *fp32 *i32 *fp32 *bf16 *i32 *fp32 *fp32 *i32 i32 i32", 128, 8, 4),
    (triton_tables._gather_gradients, "*fp32 *i32 *i32 *fp32 *bf16 i32 i32", 128, 8, 4),
    (triton_tables._gather_gradients, "*fp32 *i32 *i32 *fp32 *fp32 i32 i32", 1, 1024, 4),
    (triton_tables._adagrad, "*fp32 *fp32 *fp32 *i32 *i32 fp32 fp32 i32", 128, 16, 4),
    (triton_tables._adagrad, "*fp32 *fp32 *fp32 *i32 *i32 fp32 fp32 i32", 1, 2048, 4),
]
"""With their types, width, block and warps, as the default network launches them."""
SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}
"""What one program may use on an A100 and on an H100."""


@dataclass
class Echoing(World):
    """One of several ranks, which gets back what it sends."""

    def all_reduce(self, parts):
        yield from ()
        return parts

    def all_to_all(self, sent):
        yield from ()
        return sent.clamp(max=1) if sent.dtype == torch.int32 else sent  # rows that it has

    def all_gather(self, own):
        return [own]


def interpreted():
    """The interpreter has no bf16 products, so this is in fp32."""
    assert difference(TRITON, ModelSettings(hidden_size=16), making.EXACT, CPU, sessions=10) < 1e-3
    generator = torch.Generator().manual_seed(0)
    rows = torch.randint(-1, 9, (3, 20), generator=generator, dtype=torch.int32)
    uses = Uses(
        rows, torch.randn(3, 20, generator=generator), torch.randn(20, 16, generator=generator)
    )
    torch.testing.assert_close(TRITON.first_sums(uses, 5), plain.first_sums(uses, 5))

    some, rng = making.random_sessions(6, 40), np.random.default_rng(0)
    for world, kernels in ((World(), TRITON), (Echoing(size=2), TRITON), (World(), plain.PLAIN)):
        steps = Stepper(Shard.of(making.network(), world), making.EXACT, kernels)
        [batch] = steps.load(Buffer.gathered([some], World()), 1000, rng)
        with Watching() as seen:
            steps.learn(batch, rng)
        assert bool(seen.host_reads) == (kernels is plain.PLAIN), seen.host_reads


def compiled():
    for kernel, types, width, block, warps in KERNELS:
        kinds = [*types.split(), "constexpr", "constexpr"]
        signature = dict(zip(kernel.arg_names, kinds, strict=True))
        aligned = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(kinds) if "*" in kind}
        source = ASTSource(kernel, signature, {"D": width, "BLOCK": block}, aligned)
        for chip, room in SHARED_BYTES.items():
            options = {"num_warps": warps, "num_stages": 1}
            built = triton.compile(source, GPUTarget("cuda", chip, 32), options)
            assert built.asm["cubin"]
            assert built.metadata.shared <= room, (kernel, chip, built.metadata.shared)


if __name__ == "__main__":
    {"interpreted": interpreted, "compiled": compiled}[sys.argv[1]]()
