"""Move the `champion` alias, and hold it in place after a rollback."""

from seqrec_jobs.registry.client import CHAMPION, PREVIOUS, Registry, Version

HOLD = "hold"


def set_champion(registry: Registry, version: Version) -> None:
    """Call with the `promote` lock held. `champion` moves last, so a kill leaves it valid."""
    client, old = registry.client, registry.find(CHAMPION)
    registry.tag(version, served="true")
    if old and old.number != version.number:
        client.set_registered_model_alias(registry.name, PREVIOUS, str(old.number))
    client.set_registered_model_alias(registry.name, CHAMPION, str(version.number))


def set_champion_by_hand(registry: Registry, version: Version) -> None:
    """Going back to an older version holds it there; going on to a newer one ends any hold."""
    with registry.lock("promote"):
        old = registry.find(CHAMPION)
        if old and (version.as_of, version.number) < (old.as_of, old.number):
            reason = f"rolled back from version {old.number} to {version.number}"
            registry.client.set_registered_model_tag(registry.name, HOLD, reason)
            registry.tag(old, served="rolled back")  # so that no later run continues from it
        elif old and version.number != old.number:
            release(registry)
        registry.tag(version, promotion="promoted by hand")
        set_champion(registry, version)


def hold(registry: Registry) -> str | None:
    model = registry.model()
    return model.tags.get(HOLD) if model else None


def release(registry: Registry) -> None:
    if hold(registry):
        registry.client.delete_registered_model_tag(registry.name, HOLD)
