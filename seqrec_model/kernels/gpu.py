"""The Triton kernels that suit a network. Triton comes with torch's CUDA builds."""

from dataclasses import replace

from seqrec_model.kernels import plain, triton_lstm, triton_tables
from seqrec_model.kernels.interface import Kernels
from seqrec_model.settings import ModelSettings

TRITON = Kernels(
    "triton",
    triton_tables.walk,
    triton_tables.first_sums,
    triton_tables.adagrad,
    triton_lstm.layer,
    True,
)


def kernels_for(model: ModelSettings, precision: str) -> Kernels:
    if any(width & (width - 1) for width in (model.hidden_size, model.dense_size)):
        return plain.PLAIN
    # The recurrent weights have to fit on the chip.
    if model.cell == "lstm" and 16 <= model.hidden_size <= (128 if precision == "bf16" else 64):
        return TRITON
    return replace(TRITON, name="triton with torch's layers", layer=plain.layer, capturable=False)
