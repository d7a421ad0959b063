"""What the tasks that add up the window's weeks are given."""

from dataclasses import dataclass

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.storage.columns import part_name
from seqrec_jobs.storage.facts import Split
from seqrec_jobs.storage.tables import Draft
from seqrec_jobs.storage.weeks import Weeks
from seqrec_jobs.transforms.events import Events
from seqrec_jobs.transforms.split import periods_of


@dataclass(frozen=True)
class Window:
    """A task takes one of `parts` ranges of listeners' or of tracks' keys."""

    settings: Settings
    split: Split
    weeks: Weeks
    events: Events
    chunks: list[tuple[str, str]]
    """For each chunk of input with plays in the window: its files of track and listener ids."""
    newest_ms: int
    parts: int
    draft: Draft
    staging: str

    @property
    def periods(self) -> dict[str, int]:
        return periods_of(self.split, self.newest_ms)

    def scratch(self, name: str, part: int = 0) -> str:
        return f"{self.staging}/{name}/{part_name(part, 'arrow')}"
