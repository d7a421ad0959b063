"""One training step, for any device and any number of ranks.

Plays stay on the device, shapes do not depend on values, and nothing is read on the host.
Shapes: B sessions of this rank, T plays, L layers, D hidden size.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.data.feedback import Feedback
from seqrec_model.kernels.interface import Kernels, Uses
from seqrec_model.settings import FitSettings
from seqrec_model.training.batches import Batch, Buffer
from seqrec_model.training.distributed import Exchanging, finish, precision
from seqrec_model.training.gradients import split
from seqrec_model.training.graphs import Graphs
from seqrec_model.training.loss import two_part_loss
from seqrec_model.training.optimizer import Optimizer
from seqrec_model.training.outputs import FlatOutput, TreeOutput
from seqrec_model.training.routes import Directory
from seqrec_model.training.shard import Shard

SKIP_CREDIT = 0.3
"""How much a skipped track still counts as something that this listener might be playing."""
MASKS = 4093
"""Dropout masks drawn for each buffer. A session takes one by its place there, on any rank."""


class Stepper:
    """`load` a buffer, then `learn` from or `score` each of the batches that that returns."""

    def __init__(self, shard: Shard, settings: FitSettings, kernels: Kernels) -> None:
        self.network, self.world = network, world = shard.network, shard.world
        self.settings, self.kernels = settings, kernels
        self.dtype = (
            torch.bfloat16 if precision(settings, world.device) == "bf16" else torch.float32
        )
        self.optimizer = Optimizer(network, settings, kernels)
        rows = shard.shardings["embedding"]
        self.inputs, self.replicated = (
            Directory.of(rows.owners, rows.places, world),
            rows.replicated,
        )
        self.output = (
            TreeOutput(shard, network.tree, kernels) if network.tree else FlatOutput(shard)
        )
        self.fixed_shapes = bool(kernels.capturable and self.optimizer.fused and network.tree)
        self.graphs: Graphs | None = None

        self.totals = torch.zeros(2, 2, dtype=torch.float64, device=world.device)
        """The two summed losses of all ranks, and their counts of targets."""
        self.tracks = torch.zeros(0, dtype=torch.int32, device=world.device)
        self.feedback, self.capacity = torch.zeros_like(self.tracks, dtype=torch.uint8), 0
        shape = network.settings.layers, MASKS, network.settings.hidden_size
        self.masks = torch.ones(shape, dtype=self.dtype, device=world.device)

    def load(self, buffer: Buffer, targets: int, rng: np.random.Generator) -> list[Batch]:
        world, plays = self.world, len(buffer.tracks)
        if not plays:
            return []
        # On a GPU, so that the steps do not depend on which kernels it can run.
        batches = buffer.batches(targets, world, rng, few_shapes=world.device.type == "cuda")
        capacity = 0
        if world.size > 1:
            directories = [
                self.inputs,
                *([self.output.directory] if isinstance(self.output, TreeOutput) else []),
            ]
            capacity = world.most(
                buffer.most_sent(batches, world.size, *(d.destinations for d in directories))
            )
        if plays > len(self.tracks) or capacity > self.capacity:
            # Graphs hold addresses and sizes. With room to spare, they are seldom made again.
            room, self.capacity = (
                max(plays + plays // 4, len(self.tracks)),
                max(capacity + capacity // 8, self.capacity),
            )
            self.tracks, self.feedback = self.tracks.new_zeros(room), self.feedback.new_zeros(room)
            self.graphs = Graphs() if self.fixed_shapes and world.device.type == "cuda" else None
        self.tracks[:plays], self.feedback[:plays] = buffer.tracks, buffer.feedback
        if dropout := self.network.settings.dropout:
            kept = torch.from_numpy(rng.random(self.masks.shape, np.float32) >= dropout)
            self.masks.copy_(kept.to(world.device) / (1 - dropout))
        return batches

    def learn(self, batch: Batch, rng: np.random.Generator) -> None:
        """`rng` draws the `sampled` output's negatives, and must be the same on every rank."""
        step = partial(self._step, plays=batch.plays, rng=rng)
        if self.graphs is None:
            finish(step(batch.spans))
        else:
            self.graphs.run((batch.plays, len(batch.spans)), step, batch.spans)

    @torch.no_grad()
    def score(self, batch: Batch, rng: np.random.Generator) -> None:
        """Only add to the totals, without dropout."""
        finish(self._step(batch.spans, batch.plays, rng, learns=False))

    def _step(
        self, spans: Tensor, plays: int, rng: np.random.Generator, learns: bool = True
    ) -> Exchanging[None]:
        network, encoder = self.network, self.network.encoder
        places = torch.arange(plays + 1, device=spans.device)
        played = places < spans[:, 1:]
        positions = (spans[:, :1] + places) * played
        tracks, feedback, real = self.tracks[positions], self.feedback[positions], played[:, 1:]
        wanted = real if self.settings.loss_steps == "all" else places[1:] == spans[:, 1:] - 1
        inputs, targets = (
            torch.where(real, tracks[:, :-1], -1),
            torch.where(wanted, tracks[:, 1:], -1),
        )
        positive = feedback[:, 1:] < Feedback.SKIP.value
        kinds = torch.stack([positive & wanted, ~positive & wanted]).flatten(1).float()

        route = yield from self.inputs.route(
            inputs.flatten(), positions[:, :-1].flatten(), self.capacity
        )
        rows = F.embedding(route.names.clamp(min=0), network.embedding.weight).to(self.dtype)
        embedded = (yield from route.reply(rows)).requires_grad_(learns)
        masks = self.masks[:, spans[:, 0] % MASKS] if learns and network.settings.dropout else None
        states = encoder.encode(
            embedded.view(*inputs.shape, -1), feedback[:, :-1], self.kernels.layer, masks
        )
        hidden = states.flatten(0, 1).contiguous()

        given = hidden.detach(), targets.flatten()
        if isinstance(self.output, TreeOutput):
            drawn, backward = yield from self.output.score(
                *given, positions[:, 1:].flatten(), self.capacity
            )
        else:
            drawn, backward = self.output.score(*given, rng)
        log_probs = drawn.requires_grad_(learns).view(inputs.shape)
        if encoder.repeats is not None:
            log_probs = encoder.repeats.mix(log_probs, inputs, feedback[:, :-1], targets)
        losses = two_part_loss(
            log_probs.flatten(), kinds, self.settings.negative_weight, SKIP_CREDIT
        )
        totals = torch.stack([losses.detach(), kinds.sum(1)])
        if not learns:
            self.totals += (yield from self.world.all_reduce([totals]))[0]
            return

        # The repeat head's parameters come last, and are the only ones that act after the output.
        parameters = self.optimizer.parameters
        head = list(encoder.repeats.parameters()) if encoder.repeats is not None else []
        by_drawn, *by_head = torch.autograd.grad(losses.sum(), [drawn, *head])
        by_hidden, *by_output = yield from backward(by_drawn)
        below = parameters[: len(parameters) - len(head)]
        by_embedded, *by_layer = torch.autograd.grad(hidden, [embedded, *below], by_hidden)
        by_row = yield from route.send(by_embedded.contiguous())
        uses = Uses(
            route.names[None], torch.ones_like(route.names, dtype=torch.float32)[None], by_row
        )
        tables = [split(uses, self.replicated, self.kernels), *by_output]

        layers = torch.cat([gradient.reshape(-1) for gradient in (*by_layer, *by_head)])
        shared = [table.shared for table in tables if table.shared is not None]
        totals, layers, *shared = yield from self.world.all_reduce([totals, layers, *shared])
        tables = [t if t.shared is None else t._replace(shared=shared.pop(0)) for t in tables]
        self.totals += totals
        self.optimizer.update(layers, tables, totals[1].sum())
