"""The pictures that each MLflow run gets."""

from datetime import date

import numpy as np
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from seqrec_jobs.storage.facts import REASONS, EvaluateFacts, Figures, Funnel

Systems = dict[str, dict[str, float]]
SLICES = ("repeat", "new", "head", "tail", "after_skip", "unplayed", "session_start")


LOSSES = {
    "positive_loss": "training, listened tracks",
    "negative_loss": "training, skipped tracks",
    "holdout_loss": "holdout, listened tracks",
}


def figures_of(
    facts: EvaluateFacts, passes: dict[str, list[Figures]], funnel: Funnel
) -> dict[str, Figure]:
    figures, systems = {"funnel": _funnel(funnel)}, facts.systems
    if any(passes.values()):
        figures["epochs"] = _epochs(passes["epoch"], passes["newest_pass"])
    if "hit_rate_20" in systems["network"]:
        for name, figure in (("accuracy", _accuracy(systems)), ("slices", _slices(systems))):
            figure.supxlabel(f"On {facts.metrics['cases']:,} plays of {facts.scored}", size="small")
            figures[name] = figure
    return figures


def nights(figures: dict[date, Figures]) -> Figure:
    """`figures` has, for each day, those of the version that was made for it."""
    figure, days = _figure(), sorted(figures)
    axes = figure.subplots()
    for name, label in (("hit_rate_20", "HR@20"), ("mrr_20", "MRR@20")):
        values, low, high = (
            [figures[d][name + end] for d in days] for end in ("", "_low", "_high")
        )
        margins = np.subtract(values, low), np.subtract(high, values)
        axes.errorbar(date2num(days), values, margins, marker="o", capsize=3, label=label)  # type: ignore[no-untyped-call]
    ticks = days[:: 1 + len(days) // 8]
    axes.set_xticks(date2num(ticks), list(map(str, ticks)))  # type: ignore[no-untyped-call]
    axes.set(title="Each night's model on the next day's plays, with 95% intervals", ylim=(0, None))
    axes.legend()
    return figure


def _figure() -> Figure:
    return Figure(figsize=(9, 4), layout="constrained")


def _accuracy(systems: Systems) -> Figure:
    figure, names = _figure(), sorted(systems, key=lambda name: systems[name]["hit_rate_20"])
    for axes, metric in zip(
        figure.subplots(1, 2, sharey=True), ("hit_rate_20", "mrr_20"), strict=True
    ):
        values = [systems[name][metric] for name in names]
        errors = [
            [abs(systems[n][f"{metric}_{end}"] - systems[n][metric]) for n in names]
            for end in ("low", "high")
        ]
        axes.barh([name.replace("_", " ") for name in names], values, xerr=errors)
        axes.set_title(f"{metric}, with 95% intervals")
    return figure


def _slices(systems: Systems) -> Figure:
    figure = _figure()
    axes, width = figure.subplots(), 0.8 / len(systems)
    for place, (name, figures) in enumerate(systems.items()):
        values = [figures.get(f"hit_rate_20_{part}", 0) for part in SLICES]
        axes.bar(
            [part + place * width for part in range(len(SLICES))],
            values,
            width,
            label=name.replace("_", " "),
        )
    axes.set_xticks(
        [part + 0.4 - width / 2 for part in range(len(SLICES))],
        [s.replace("_", "\n") for s in SLICES],
    )
    axes.set_title("hit_rate_20 by the kind of track that came next")
    figure.legend(loc="outside right upper")
    return figure


def _epochs(older: list[Figures], newest: list[Figures]) -> Figure:
    figure, passes = _figure(), range(1, len(older) + len(newest) + 1)
    axes = figure.subplots()
    for colour, (name, label) in enumerate(LOSSES.items()):
        for first, curves in ((1, older), (len(older) + 1, newest)):
            points = {at: curve[name] for at, curve in enumerate(curves, first) if name in curve}
            if points:
                axes.plot(list(points), list(points.values()), f"C{colour}o-", label=label)
                label = ""
    if newest:
        axes.axvspan(
            len(older) + 0.5, passes[-1] + 0.5, color="0.92", label="over the newest plays"
        )
    axes.set(
        title="Loss in each pass; lower is better", xlabel="pass", ylabel="loss", xticks=passes
    )
    figure.legend(loc="outside right upper")
    return figure


def _funnel(funnel: Funnel) -> Figure:
    figure = _figure()
    axes = figure.subplots()
    axes.bar_label(
        axes.bar(
            [reason.replace("_", " ") for reason in REASONS],
            [getattr(funnel, reason) for reason in REASONS],
        ),
        fmt="{:,.0f}",
    )
    axes.set_title(f"What became of {funnel.sessions:,} sessions")
    return figure
