"""How input files are understood."""

import io
from dataclasses import dataclass, field
from typing import Literal

from seqrec_jobs.config.names import EVENT_WORDS, FIELDS, fold
from seqrec_model.settings import setting


@dataclass(frozen=True)
class InputSettings:
    path: str = setting(
        "", "A file, folder or glob of logs, or a Delta or Iceberg table; set by `--input`."
    )
    table: str = setting(
        "", "A table or view in Spark's catalogue, in place of `input.path`.", added=True
    )
    tracks: str = setting("", "The tracks file; set by `--tracks`.")
    format: Literal["plays", "spotify", "lastfm", "listenbrainz"] = setting(
        "plays", "Our own format, or a service's export."
    )
    columns: dict[str, str] = field(
        default_factory=dict,
        metadata={"description": "The source's name for one of our columns; empty: it has none."},
    )
    events: dict[str, str] = field(
        default_factory=dict,
        metadata={"description": "What a word in the `event` column means, such as `like`."},
    )
    header: str = setting(
        "", "The columns' names, with commas, for text files that lack them.", added=True
    )
    where: str = setting(
        "", "A SQL condition on the source's columns; other rows are ignored.", added=True
    )
    timezone: str = setting("UTC", "The zone of times that name none, such as `Europe/Berlin`.")
    time_format: str = setting("", "A strptime pattern for times, such as `%d/%m/%Y %H:%M`.")
    newest_first: bool = setting(False, "Of two plays with equal times, the lower row came first.")
    encoding: str = setting("", "The logs' encoding where it is not Unicode, such as `cp1252`.")
    tracks_encoding: str = setting("", "The same for the tracks file.")
    max_rejected_share: float = setting(
        0.05, "The run stops when more than this share of rows is rejected.", ge=0, le=1
    )

    @property
    def logs(self) -> str:
        """The path or the table, whichever is given."""
        return self.path or self.table

    @property
    def by_end(self) -> bool:
        """Whether the source records when plays end, and may round that."""
        return self.format == "spotify"

    def __post_init__(self) -> None:
        if self.path and self.table:
            raise ValueError("path and table are both given. Keep the one that holds the logs")
        for ours in self.columns:
            if fold(ours) not in map(fold, FIELDS):
                raise ValueError(
                    f"columns.{ours} is not one of our columns. Write input.columns.OURS=YOURS, "
                    f"where ours are {', '.join(FIELDS)}"
                )
        for word, meaning in self.events.items():
            if fold(meaning) not in EVENT_WORDS:
                raise ValueError(
                    f"events.{word} must be one of {', '.join(EVENT_WORDS)}, not {meaning!r}"
                )
        if "%Z" in self.time_format:
            raise ValueError(
                "time_format cannot have %Z, as BST or IST names several zones. Write the letters "
                "into the pattern, and set input.timezone"
            )
        for encoding in filter(None, (self.encoding, self.tracks_encoding)):
            try:
                io.TextIOWrapper(io.BytesIO(), encoding)
            except LookupError:
                raise ValueError(f"{encoding!r} is not an encoding, as cp1252 is") from None
