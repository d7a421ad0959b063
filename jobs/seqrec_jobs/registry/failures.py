"""Say why MLflow failed, without a traceback and without the password in its address."""

from collections.abc import Iterator
from contextlib import contextmanager

from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.passwords import redact_url, without_password_of
from seqrec_model.errors import TransientError

LIBRARIES = ("mlflow", "sqlalchemy", "alembic", "requests", "urllib3", "psycopg2", "sqlite3")
"""Named, since importing them would take seconds of every command."""


@contextmanager
def explained(config: Config) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in LIBRARIES:
            raise
        uri = config.tracking_uri
        cause = " ".join(without_password_of(uri, str(error)).split())
        remedy = "Check mlflow.tracking_uri and that it is up, then try again."
        if "disk is full" in cause:
            remedy = "No space is left. Try `seqrec prune`."
        elif "out-of-date database schema" in cause:
            remedy = "Back the store up, then run `mlflow db upgrade` with its address."
        elif uri.startswith("sqlite"):
            remedy = "If that file is damaged, restore it from a backup."
        raise TransientError(f"MLflow at {redact_url(uri)} failed: {cause} {remedy}") from None
