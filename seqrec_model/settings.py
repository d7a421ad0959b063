"""Settings of the network, its training and the blend.

These are plain dataclasses, so that training needs no settings library. The pipeline checks them
with pydantic, which reads the bounds and descriptions in each field's metadata.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal


def setting(default: Any, description: str, *, added: bool = False, **bounds: float) -> Any:
    """Declare a field with its documentation and its bounds (`ge`, `gt`, `le`, `lt`).

    One that was `added` after format 1 stays out of cache keys while it has its default, so that
    an upgrade still finds the tables, runs and checkpoints from before it.
    """
    return field(default=default, metadata={"description": description, "added": added, **bounds})


def hashed(settings: Any) -> dict[str, Any]:
    """Return a dataclass as `asdict` does, without the added settings that have their default."""
    return {
        each.name: hashed(value) if is_dataclass(value) else value
        for each in fields(settings)
        if (value := getattr(settings, each.name)) != each.default or not each.metadata.get("added")
    }


@dataclass(frozen=True)
class ModelSettings:
    cell: Literal["lstm", "gru", "rnn"] = setting("lstm", "The recurrent cell.")
    layers: int = setting(2, "Recurrent layers.", ge=1, le=8)
    hidden_size: int = setting(128, "Width of the embeddings and of each layer.", ge=2, le=2048)
    dropout: float = setting(0.5, "Dropout on each hidden layer, never on the input.", ge=0, lt=1)
    dense_size: int = setting(0, "Width of a ReLU layer before the output; 0 for none.", ge=0)
    shortcut: bool = setting(
        True, "Add fading averages of the session's embeddings to the last layer's output."
    )
    repeat_head: bool = setting(True, "Let the next track be a copy of one of the session's own.")
    feedback_gates: bool = setting(True, "Let feedback open and close the gates.")
    output: Literal["huffman", "genre", "sampled", "full"] = setting(
        "huffman", "How a state becomes probabilities. `genre` needs genres in the tracks file."
    )
    tree_order: Literal["similarity", "plain"] = setting(
        "similarity", "Whether siblings in the tree are similar tracks or arbitrary ones."
    )
    negatives: int = setting(2048, "Shared negatives per step of the `sampled` output.", ge=1)


@dataclass(frozen=True)
class FitSettings:
    epochs: int = setting(10, "Most passes over the plays before the holdout.", ge=1)
    patience: int = setting(1, "Stop after this many epochs without a lower holdout loss.", ge=1)
    fresh_epochs: int = setting(
        1, "Passes over the newest plays: the holdout, or a warm start's changed sessions.", ge=0
    )
    replay: float = setting(
        1.0, "Older plays replayed in those passes, as a multiple of the newest.", ge=0
    )
    batch_events: int = setting(
        0, "Targets per step over all processes; 0 chooses by device and data size.", ge=0
    )
    optimizer: Literal["adagrad", "adam", "sgd"] = setting(
        "adagrad",
        "`adagrad`: row-wise Adagrad on the big tables and Adam on the layers. `adam`, or `sgd` "
        "with momentum: that rule on everything, at two or three times the memory.",
    )
    learning_rate: float = setting(0.002, "Step size for the layers.", gt=0)
    table_learning_rate: float = setting(0.05, "Step size for the rows of the big tables.", gt=0)
    momentum: float = setting(0.9, "Momentum of `sgd`.", ge=0, lt=1)
    l1: float = setting(0.0, "L1 penalty on the layers and on the rows that a step touches.", ge=0)
    l2: float = setting(0.0, "L2 penalty on the same.", ge=0)
    loss_steps: Literal["all", "last"] = setting("all", "Which plays of a session are targets.")
    negative_weight: float = setting(
        0.5,
        "Weight of the loss that keeps skipped tracks from the top; 0 makes them ordinary targets.",
        ge=0,
    )
    seed: int = setting(0, "The same seed and data give the same model.", ge=0)
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "`cuda` fails without a GPU.")
    precision: Literal["auto", "bf16", "fp32"] = setting(
        "auto", "Of the layers' arithmetic; `auto` is bf16 where the hardware has it."
    )
    checkpoint_minutes: float = setting(
        10.0, "Checkpoint this often, and after each epoch before the holdout.", ge=0
    )


@dataclass(frozen=True)
class BlendSettings:
    enabled: bool = setting(True, "Rank the network's best with counts of what is played together.")
    network: bool = setting(True, "Off, the blend does without the network, to show its worth.")
    neighbours: int = setting(100, "Most neighbours kept per track.", ge=1, le=1000)
    profile_plays: int = setting(20_000, "Newest plays kept per listener.", ge=0, le=20_000)
    fit_cases: int = setting(130_000, "Most holdout plays that the ranker is fitted on.", ge=1)
