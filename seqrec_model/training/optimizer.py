"""Update rules that change only the rows that a step touched."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqrec_model.network.network import Network
from seqrec_model.settings import FitSettings

PRIOR_SQUARES = 0.01
"""Damps Adagrad's first steps on a row, which would otherwise ignore the gradient's size."""
ADAM_DECAYS = (0.9, 0.999)
MOMENTS = {"adagrad": 0, "sgd": 1, "adam": 2}
MAX_NORM = 5.0


class Optimizer:
    def __init__(self, network: Network, settings: FitSettings) -> None:
        self.network, self.settings = network, settings
        self.parameters = list(network.encoder.parameters())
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

    @torch.no_grad()
    def update(
        self, layers: Tensor, rows: Sequence[Tensor], gradients: Sequence[Tensor], targets: int
    ) -> None:
        """Apply the gradients of the mean loss over `targets`: the layers', then each table's."""
        self.state["steps"] += 1
        if self._penalised:
            layers += self._penalty(torch.nn.utils.parameters_to_vector(self.parameters))
        layers *= (MAX_NORM / layers.norm()).clamp(max=1)
        steps = self._direction("layers", layers, slice(None))
        for parameter, step in zip(
            self.parameters, steps.split([p.numel() for p in self.parameters]), strict=True
        ):
            parameter.sub_(step.view_as(parameter), alpha=self.settings.learning_rate)
        self.network.encoder.hold_gates()

        rate, tables = self.settings.table_learning_rate, self.network.tables.items()
        for (name, table), touched, gradient in zip(tables, rows, gradients, strict=True):
            if self._penalised:
                gradient += self._penalty(table.weight.index_select(0, touched))
            if self.rules[name] == "adagrad":  # on the summed loss, so batch size does not matter
                squares = gradient.norm(dim=1).square_().mul_(targets**2 / gradient.shape[1])
                squares += table.squares.index_select(0, touched)
                table.squares.index_copy_(0, touched, squares)
                step = gradient.mul_(
                    (squares + PRIOR_SQUARES).rsqrt_().mul_(-rate * targets)[:, None]
                )
            else:
                step = self._direction(name, gradient, touched) * -rate
            table.weight.index_add_(0, touched, step)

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
