"""What a request may hold. Python, the command line and HTTP are all checked here."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from seqrec_model.data.feedback import Feedback
from seqrec_model.data.ids import clean_id
from seqrec_model.errors import RequestError

MAX_K = 1000
MAX_PLAYS = 1000
MAX_EXCLUDED = 100_000
MAX_PROFILE_PLAYS = 20_000
MAX_ID_LENGTH = 4096


Id = Annotated[str, Field(max_length=MAX_ID_LENGTH), BeforeValidator(clean_id)]


def _list(most: int, **options: Any) -> Any:
    """Stop at the first bad item, as describing a million would take seconds."""
    return Field(max_length=most, fail_fast=True, **options)


class _Checked(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Play(_Checked):
    """One play. Its id alone will do too."""

    track_id: Id
    """An id or, where titles are known, "artist - title"."""
    ms_played: float | None = Field(default=None, ge=0)
    liked: bool | None = None
    downloaded: bool | None = None
    skipped: bool | None = None
    deleted: bool | None = None
    # Accepted so that a row of the logs can be passed as it is; not used.
    user_id: Any = None
    played_at: Any = None
    track_ms: Any = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"track_id": value} if isinstance(value, str | int) else value


class Profile(_Checked):
    """A row of the profile table: a listener's newest plays, oldest first."""

    user_id: Id | None = None
    track_ids: list[str] = _list(MAX_PROFILE_PLAYS)
    feedback: list[Annotated[int, Field(ge=0, lt=len(Feedback))]] = _list(MAX_PROFILE_PLAYS)
    age_minutes: list[Annotated[int, Field(ge=0, lt=2**31)]] = _list(MAX_PROFILE_PLAYS)
    disliked: Annotated[list[str], _list(MAX_PROFILE_PLAYS)] | None = None
    """The tracks whose dislike stands, played or not. Without it, `feedback` says."""

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if not len(self.track_ids) == len(self.feedback) == len(self.age_minutes):
            raise ValueError("track_ids, feedback and age_minutes must be of one length")
        return self


class Decoding(_Checked):
    """How many tracks, and which may be among them."""

    k: int = Field(default=20, ge=1, le=MAX_K)
    exclude: list[Id] = _list(MAX_EXCLUDED, default=[])
    genre: Id | None = None
    max_per_artist: int | None = Field(default=None, ge=0)
    """0 for no limit, which is the default except in playlists."""
    repeats: bool | None = None
    """Whether the session's own tracks may come again; by default they may, except in playlists."""
    playlist: bool = False
    """Play each track in turn to choose the next, instead of ranking k for the next play."""
    temperature: float = Field(default=0.0, ge=0, le=100)
    """For playlists: 0 takes the best track, and more draws further down the ranking."""
    seed: int = Field(default=0, ge=0)
    explain: bool = False
    """Give each track a `reason`."""


class Request(Decoding):
    """A session, oldest play first, and what is wanted after it."""

    plays: list[Play] = _list(MAX_PLAYS)
    user_id: Id | None = None
    """Whose profile to look up."""
    profile: Profile | None = None
    """That profile itself, where the table is not at hand."""

    def cost(self, catalogue: int) -> float:
        """Estimate the work from above, in rankings. One takes a millisecond or two."""
        remembered = len(self.profile.track_ids) if self.profile else 0
        ranking = 1 + len(self.plays) / 200 + len(self.exclude) / 1000 + remembered / 5000
        ranking += (self.genre is not None) * catalogue / 30_000
        each_track = (
            self.playlist * ranking + self.explain / 4 + (1 + bool(self.max_per_artist)) / 50
        )
        names = len(self.exclude) + remembered
        return ranking + self.k * each_track + len(self.plays) / 30 + names / 500


class Similar(_Checked):
    """A track, and how many like it are wanted."""

    track_id: Id
    k: int = Field(default=20, ge=1, le=MAX_K)

    def cost(self, catalogue: int) -> float:
        return 1 + catalogue / 20_000


def require_affordable(cost: float, most: int) -> None:
    if cost > most:
        raise RequestError(
            f"This is about {cost:,.0f} rankings' work, and one call may ask for {most:,}. Each "
            "track of a playlist is a ranking, and more with a genre or a long session. Ask for "
            "less at once."
        )


Checked = TypeVar("Checked", bound=_Checked)


def checked(kind: type[Checked], value: Any) -> Checked:
    """Validate a value; a null field counts as absent."""
    if isinstance(value, kind):
        return value
    if isinstance(value, Mapping):
        value = {name: field for name, field in value.items() if field is not None}
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        if error.error_count() > 1000:
            raise RequestError(f"It has {error.error_count():,} fields that are unknown.") from None
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or kind.__name__.lower()}: {problem['msg']}"
            for problem in error.errors()[:3]
        ]
        raise RequestError("; ".join(problems)) from None


def checked_all(requests: Iterable[Any], k: int = 20) -> Iterator[Request]:
    """`k` is for those that have none of their own."""
    for number, request in enumerate(requests, start=1):
        with numbered(number):
            if isinstance(request, Mapping) and request.get("k") is None:
                request = {**request, "k": k}
            valid = checked(Request, request)
        yield valid


@contextmanager
def numbered(number: int) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise RequestError(f"Request {number}: {error}") from None
