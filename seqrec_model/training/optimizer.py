"""Update rules that change only the rows that a step touched."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqrec_model.kernels.interface import Kernels
from seqrec_model.kernels.plain import row_sums
from seqrec_model.network.network import Network
from seqrec_model.settings import FitSettings
from seqrec_model.training.gradients import Gradient

PRIOR_SQUARES = 0.01
"""Damps Adagrad's first steps on a row, which would otherwise ignore the gradient's size."""
ADAM_DECAYS = (0.9, 0.999)
MOMENTS = {"adagrad": 0, "sgd": 1, "adam": 2}
MAX_NORM = 5.0


class Optimizer:
    def __init__(self, network: Network, settings: FitSettings, kernels: Kernels) -> None:
        self.network, self.settings = network, settings
        self.parameters: list[Tensor] = list(network.encoder.parameters())
        # The layers' parameters are small, and are updated as one vector.
        flat = torch.nn.utils.parameters_to_vector(self.parameters).detach()
        self.rules = dict.fromkeys(network.tables, settings.optimizer)
        self.rules["layers"] = "sgd" if settings.optimizer == "sgd" else "adam"
        shapes = {name: table.weight for name, table in network.tables.items()} | {"layers": flat}
        self.state = {
            f"{name}.moment{order}": torch.zeros_like(weight)
            for name, weight in shapes.items()
            for order in range(MOMENTS[self.rules[name]])
        }
        self.state["steps"] = flat.new_zeros(())
        self.fused = {
            name: kernels.adagrad(
                table.weight, table.squares, settings.table_learning_rate, PRIOR_SQUARES
            )
            for name, table in network.tables.items()
            if kernels.adagrad and settings.optimizer == "adagrad" and not self._penalised
        }

    @torch.no_grad()
    def update(self, layers: Tensor, tables: Sequence[Gradient], targets: Tensor) -> None:
        """Apply the gradients of a loss summed over `targets`: the layers', then each table's.

        Dividing only here, in fp32, keeps a large step's gradients big enough for 16 bits.
        """
        self.state["steps"] += 1
        layers = layers / targets
        if self._penalised:
            layers += self._penalty(torch.nn.utils.parameters_to_vector(self.parameters))
        layers *= (MAX_NORM / layers.norm()).clamp(max=1)
        steps = self._direction("layers", layers, slice(None)).split(
            [p.numel() for p in self.parameters]
        )
        shaped = [step.view_as(p) for step, p in zip(steps, self.parameters, strict=True)]
        torch._foreach_sub_(self.parameters, shaped, alpha=self.settings.learning_rate)
        self.network.encoder.hold_gates()
        for name, gradient in zip(self.network.tables, tables, strict=True):
            for uses in gradient.uses():
                if self.fused:
                    self.fused[name](uses)
                else:
                    self._update_rows(name, *row_sums(uses), targets)

    def _update_rows(self, name: str, rows: Tensor, sums: Tensor, targets: Tensor) -> None:
        table = self.network.tables[name]
        if self._penalised:
            sums += targets * self._penalty(table.weight[rows])
        if self.rules[name] == "adagrad":  # on the summed loss, so batch size does not matter
            table.squares[rows] = squares = table.squares[rows] + sums.square().mean(1)
            step = sums * (squares + PRIOR_SQUARES).rsqrt()[:, None]
        else:
            step = self._direction(name, sums / targets, rows)
        table.weight.index_add_(0, rows, step, alpha=-self.settings.table_learning_rate)

    @property
    def _penalised(self) -> bool:
        return bool(self.settings.l1 or self.settings.l2)

    def _penalty(self, weight: Tensor) -> Tensor:
        return self.settings.l1 * weight.sign() + self.settings.l2 * weight

    def _direction(self, name: str, gradient: Tensor, rows: Tensor | slice) -> Tensor:
        """Return the step of momentum or Adam, and move these rows' moments on."""
        first = self.state[f"{name}.moment0"]
        if self.rules[name] == "sgd":
            first[rows] = velocity = first[rows] * self.settings.momentum + gradient
            return velocity
        second, (fast, slow), steps = (
            self.state[f"{name}.moment1"],
            ADAM_DECAYS,
            self.state["steps"],
        )
        first[rows] = mean = first[rows].lerp(gradient, 1 - fast)
        second[rows] = square = second[rows].lerp(gradient.square(), 1 - slow)
        return (mean / (1 - fast**steps)) / (square / (1 - slow**steps)).sqrt_().add_(1e-8)
