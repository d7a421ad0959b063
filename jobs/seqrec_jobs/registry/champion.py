"""Move the `champion` alias, and keep a person's choice, wherever it was made."""

from seqrec_jobs.registry.client import CHAMPION, PREVIOUS, Registry, Version
from seqrec_jobs.storage.batches import follow_champion

HOLD = "hold"
LAST_SET = "champion_as_last_set"
"""Tags of the registered model. While the alias moves, the second has both version numbers."""
BY_HAND = "promoted by hand"


def set_champion(registry: Registry, version: Version) -> None:
    """Call with the `aliases` lock held. `champion` moves last, so a kill leaves it valid."""
    client, old = registry.client, registry.find(CHAMPION)
    _note(registry, *filter(None, [old]), version)
    registry.tag(version, served="true")
    for later in registry.served():
        if later.order > version.order:  # so that no later run continues from it
            registry.tag(later, served="rolled back")
            record_outcome(registry, later, f"rolled back to version {version.number}")
    _set_previous(registry, version)
    client.set_registered_model_alias(registry.name, CHAMPION, str(version.number))
    _note(registry, version)


def set_champion_by_hand(registry: Registry, version: Version) -> None:
    with registry.lock("promote"), registry.lock("aliases"):
        _choose(registry, version, registry.find(CHAMPION), BY_HAND)


def reconcile(registry: Registry) -> None:
    """If someone has moved the alias in MLflow, finish what `seqrec promote` would have done."""
    if _noted(registry) == [registry.aliases().get(CHAMPION)]:
        return
    with registry.lock("aliases"):
        champion = registry.find(CHAMPION)
        if champion is None:
            return
        last = _noted(registry) or [_last_set_by_format_1(registry, champion)]
        if champion.number in last:
            _set_previous(registry, champion)
            _note(registry, champion)
        else:
            _choose(registry, champion, registry.find(last[-1]), f"{BY_HAND}, in MLflow")


def hold(registry: Registry) -> str | None:
    model = registry.model()
    return model.tags.get(HOLD) if model else None


def release(registry: Registry) -> None:
    if hold(registry):
        registry.client.delete_registered_model_tag(registry.name, HOLD)
    if (champion := registry.find(CHAMPION)) and champion.chosen:
        registry.tag(champion, chosen="released")


def record_outcome(registry: Registry, version: Version, outcome: str) -> None:
    registry.tag(version, promotion=outcome)
    if registry.run(version.run_id):
        registry.client.set_tag(version.run_id, "promotion", outcome)


def show_champions_batch(registry: Registry, place: str) -> None:
    if champion := registry.incumbent():
        rolled_back = {version.number for version in registry.versions() if version.rolled_back}
        follow_champion(place, champion.number, rolled_back)


def _choose(registry: Registry, version: Version, old: Version | None, outcome: str) -> None:
    """Going back to an older version holds it there; going on to a newer one ends any hold."""
    if old and version.order < old.order:
        reason = f"rolled back from version {old.number} to {version.number}"
        registry.client.set_registered_model_tag(registry.name, HOLD, reason)
    elif old and version.number != old.number:
        release(registry)
    registry.tag(version, chosen="true")
    record_outcome(registry, version, outcome)
    set_champion(registry, version)
    for place in registry.batch_places():
        show_champions_batch(registry, place)


def _set_previous(registry: Registry, champion: Version) -> None:
    """It is where a rollback goes, so never a version that was rolled back."""
    earlier = [version for version in registry.served() if version.order < champion.order]
    if earlier:
        registry.client.set_registered_model_alias(registry.name, PREVIOUS, str(earlier[0].number))
    elif PREVIOUS in registry.aliases():
        registry.client.delete_registered_model_alias(registry.name, PREVIOUS)


def _note(registry: Registry, *versions: Version) -> None:
    numbers = " ".join(str(version.number) for version in versions)
    registry.client.set_registered_model_tag(registry.name, LAST_SET, numbers)


def _noted(registry: Registry) -> list[int]:
    model = registry.model()
    return [int(number) for number in model.tags.get(LAST_SET, "").split()] if model else []


def _last_set_by_format_1(registry: Registry, champion: Version) -> int:
    if champion.served and champion.tags.get("promotion") == BY_HAND:
        return champion.number
    return next(iter(registry.served()), champion).number
