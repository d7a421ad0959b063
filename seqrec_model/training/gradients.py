"""A table's gradient in one step: the part that is this rank's own, and the part to be summed."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqrec_model.kernels.interface import Kernels, Uses


class Gradient(NamedTuple):
    own: Uses | None = None
    shared_rows: Tensor | None = None
    """[H] The same on every rank."""
    shared: Tensor | None = None
    """[H, D + 1] This rank's share of their gradient, and a last column that counts their uses."""

    def uses(self) -> list[Uses]:
        """Call once `shared` has been summed over the ranks."""
        found = [] if self.own is None else [self.own]
        if self.shared is not None and self.shared_rows is not None:
            rows = torch.where(self.shared[:, -1] > 0, self.shared_rows, -1)[None]
            ones = torch.ones_like(rows, dtype=torch.float32)
            found.append(Uses(rows, ones, self.shared[:, :-1].contiguous()))
        return found


def split(uses: Uses, replicated: int, kernels: Kernels) -> Gradient:
    """Part the gradient of a table whose first rows are `replicated`."""
    if not replicated:
        return Gradient(uses)
    ones = torch.ones_like(uses.scales)
    counts = kernels.first_sums(Uses(uses.rows, ones, ones[0, :, None]), replicated)
    return Gradient(
        uses._replace(rows=torch.where(uses.rows < replicated, -1, uses.rows)),
        torch.arange(replicated, dtype=torch.int32, device=ones.device),
        torch.cat([kernels.first_sums(uses, replicated), counts], dim=1),
    )
