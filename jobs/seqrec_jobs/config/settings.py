"""Every setting, with its default and meaning. docs/settings.md is generated from these."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.schedule import Placement, PublishSettings, ScheduleSettings, SparkSettings
from seqrec_model.settings import BlendSettings, FitSettings, ModelSettings, setting


@dataclass(frozen=True)
class SessionSettings:
    gap_minutes: float = setting(
        30.0, "A longer silence from the end of a play to the next start ends a session.", gt=0
    )


@dataclass(frozen=True)
class FilterSettings:
    min_plays: int = setting(5, "Shorter sessions are dropped: probably stray taps.", ge=2)
    max_plays: int = setting(50, "Longer ones are probably a player left running.", ge=2, le=1000)
    skip_seconds: float = setting(5.0, "A session with no play longer than this is dropped.", ge=0)
    long_sessions: Literal["drop", "split"] = setting(
        "drop", "`split` cuts a long session into equal pieces that fit."
    )
    max_daily_plays: int = setting(
        5000, "A listener with more plays in one day is a machine, and is not learnt from.", ge=1
    )

    def __post_init__(self) -> None:
        if self.min_plays > self.max_plays:
            raise ValueError("min_plays is above max_plays")


@dataclass(frozen=True)
class FeedbackSettings:
    listen_seconds: float = setting(30.0, "A shorter play is negative.", ge=0)


@dataclass(frozen=True)
class DatasetSettings:
    window_days: int = setting(365, "Days of plays before `as_of` that are used.", ge=1, le=36_500)
    holdout_share: float = setting(
        0.15, "The newest share of plays, on which epochs are chosen and metrics taken.", gt=0, lt=1
    )
    max_holdout_plays: int = setting(160_000, "The holdout is cut to about this size.", ge=1)
    min_track_plays: int = setting(
        1, "Tracks with fewer plays in kept sessions are left to the blend.", ge=1
    )
    min_listed_share: float = setting(
        0.8,
        "A tracks file that lists this share of the played tracks is the whole catalogue, and "
        "what it lacks is not offered. A shorter one only gives labels.",
        ge=0,
        added=True,
    )


@dataclass(frozen=True)
class TrainSettings(Placement, FitSettings):
    processes: int = setting(0, "Processes per node; 0: one per GPU, else 1.", ge=0, le=64)
    timeout_minutes: float = setting(30.0, "How long a process waits for a silent peer.", gt=0)
    warm_start: bool = setting(True, "Continue from the champion where that is sound.")
    rebuild_days: int = setting(28, "Train from nothing this long after last doing so.", ge=1)
    max_drift: float = setting(
        0.15, "Train from nothing once the tree is this much deeper than a Huffman tree.", ge=0
    )


@dataclass(frozen=True)
class EvaluateSettings:
    cases: int = setting(10_000, "Most holdout plays that are scored.", ge=1)


@dataclass(frozen=True)
class PromoteSettings:
    sample_share: float = setting(
        0.1, "Share of the sessions newer than the champion kept back to compare on.", ge=0, le=0.5
    )
    max_volume_ratio: float = setting(
        3.0, "Data check: the new plays may be this many times fewer than a quiet day's.", gt=1
    )
    max_lost_share: float = setting(
        0.1,
        "Data check: this share of the champion's plays may be gone, besides expired days.",
        ge=0,
    )
    max_shrink: float = setting(
        0.25, "The window's days, or the tracks on offer, may fall by this share in a night.", ge=0
    )
    min_predictable: float = setting(
        0.4, "Data check: a day must be this share as predictable as usual; 0: any.", ge=0, le=1
    )
    max_share_change: float = setting(
        0.25, "Data check: the share of negative plays may move by this much.", gt=0
    )
    max_rejected_rise: float = setting(
        0.02, "Data check: the share of rejected rows may rise by this much.", gt=0
    )
    accept_days: str = setting("", "Dates, with commas between, that pass the data check as sound.")
    min_cases: int = setting(20, "Fewer plays to compare on are too little evidence.", ge=1)
    max_drop: float = setting(
        0.03, "The hit rate may be this share below the champion's, beyond doubt.", ge=0, le=1
    )

    def __post_init__(self) -> None:
        try:
            self.accepted()
        except ValueError:
            raise ValueError("accept_days takes dates, such as 2024-12-10,2024-12-11") from None

    def accepted(self) -> list[date]:
        return [date.fromisoformat(day) for day in self.accept_days.replace(",", " ").split()]


@dataclass(frozen=True)
class StorageSettings:
    root: str = setting("", "Folder or `s3://` address of the tables; empty: `<home>/tables`.")
    private: bool = setting(True, "Keep the home closed to other users; off, its modes are yours.")


@dataclass(frozen=True)
class MlflowSettings:
    tracking_uri: str = setting("", "A server or database URL; empty: `<home>/mlflow.db`.")
    artifacts: str = setting(
        "", "Where a new experiment keeps models; empty: `<home>/artifacts`, or a server's choice."
    )
    ui_url: str = setting(
        "", "Its UI, for links from Airflow; empty: `tracking_uri`, or that of `seqrec up`."
    )
    model_name: str = setting("seqrec", "The name of the registered model and its experiment.")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+", self.model_name):
            raise ValueError(
                "model_name may hold only letters, digits, dots, dashes and underscores"
            )


@dataclass(frozen=True)
class Settings:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012

    input: InputSettings = field(default_factory=InputSettings)
    sessions: SessionSettings = field(default_factory=SessionSettings)
    filter: FilterSettings = field(default_factory=FilterSettings)
    feedback: FeedbackSettings = field(default_factory=FeedbackSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    blend: BlendSettings = field(default_factory=BlendSettings)
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    promote: PromoteSettings = field(default_factory=PromoteSettings)
    publish: PublishSettings = field(default_factory=PublishSettings)
    schedule: ScheduleSettings = field(default_factory=ScheduleSettings)
    spark: SparkSettings = field(default_factory=SparkSettings)
    storage: StorageSettings = field(default_factory=StorageSettings)
    mlflow: MlflowSettings = field(default_factory=MlflowSettings)
