"""The pictures that each MLflow run gets."""

from matplotlib.figure import Figure

from seqrec_jobs.storage.facts import REASONS, Funnel

Systems = dict[str, dict[str, float]]
SLICES = ("repeat", "new", "head", "tail", "after_skip", "unplayed", "session_start")


def figures_of(
    systems: Systems, curves: list[dict[str, float]], funnel: Funnel
) -> dict[str, Figure]:
    figures = {"funnel": _funnel(funnel)}
    if curves:
        figures["epochs"] = _epochs(curves)
    if "hit_rate_20" in systems["network"]:
        figures |= {"accuracy": _accuracy(systems), "slices": _slices(systems)}
    return figures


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
    axes.set_xticks([part + 0.4 - width / 2 for part in range(len(SLICES))], SLICES)
    axes.set_title("hit_rate_20 by kind of target")
    figure.legend(loc="outside right upper")
    return figure


def _epochs(curves: list[dict[str, float]]) -> Figure:
    figure = _figure()
    losses, rankings = figure.subplots(1, 2)
    for name in curves[0]:
        points = {epoch: curve[name] for epoch, curve in enumerate(curves, 1) if name in curve}
        axes = losses if name.endswith("loss") else rankings
        axes.plot(list(points), list(points.values()), marker="o", label=name)
        axes.set_xlabel("epoch")
        axes.legend()
    return figure


def _funnel(funnel: Funnel) -> Figure:
    figure = _figure()
    axes = figure.subplots()
    axes.bar_label(
        axes.bar(REASONS, [getattr(funnel, reason) for reason in REASONS]), fmt="{:,.0f}"
    )
    axes.set_title(f"What became of {funnel.sessions:,} sessions")
    return figure
