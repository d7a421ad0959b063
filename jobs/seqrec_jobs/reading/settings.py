"""How input files are understood."""

from dataclasses import dataclass, field
from typing import Literal

from seqrec_model.settings import setting


@dataclass(frozen=True)
class InputSettings:
    path: str = setting("", "A file, folder or glob of logs, local or `s3://`; set by `--input`.")
    tracks: str = setting("", "The tracks file; set by `--tracks`.")
    format: Literal["plays", "spotify", "lastfm", "listenbrainz"] = setting(
        "plays", "Our own format, or a service's export."
    )
    columns: dict[str, str] = field(
        default_factory=dict, metadata={"description": "The source's name for one of our columns."}
    )
    max_rejected_share: float = setting(
        0.05, "The run stops when more than this share of rows is rejected.", ge=0, le=1
    )
