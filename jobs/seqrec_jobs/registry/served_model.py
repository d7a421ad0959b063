"""The MLflow model. This file is copied into each registered version and run from there."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from seqrec_model.errors import RequestError
from seqrec_model.inference.requests import Request, checked_all, require_affordable
from seqrec_model.recommender import Recommender

MAX_BATCH, MAX_COST = 1000, 10_000


class NextTrackModel(PythonModel):
    _skip_type_hint_validation = True  # the signature is stated, not inferred from these hints

    def load_context(self, context: PythonModelContext) -> None:
        self.recommender = Recommender.load(context.artifacts["bundle"])
        model = self.recommender.model
        known = model.catalogue.labels["track_id"][int(model.network_tracks[0])].as_py()
        self.recommender.recommend([known])  # compiles the kernels before the first real request

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        """Answer a request, a list of them, or each row of a data frame. Any other hint would
        make MLflow warn."""
        try:
            return list(self.recommender.answer_all(self._checked(_rows(model_input))))
        except RequestError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _checked(self, rows: list[Any]) -> list[Request]:
        """Check the whole call before any work is done for it."""
        if len(rows) > MAX_BATCH:
            raise RequestError(f"Send at most {MAX_BATCH} requests at once, not {len(rows)}.")
        requests = list(checked_all(_request(r) if isinstance(r, dict) else r for r in rows))
        tracks = len(self.recommender.model.catalogue)
        require_affordable(sum(request.cost(tracks) for request in requests), MAX_COST)
        return requests


def _rows(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return list(given.to_dict("records"))
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return given if isinstance(given, list) else [given]


def _request(row: dict[str, Any]) -> dict[str, Any]:
    """Undo what MLflow does: values become arrays, absent ones NaN, and their columns floats."""
    request = {}
    for name, value in row.items():
        if isinstance(value, np.ndarray):
            request[name] = value.tolist()
        elif isinstance(value, float) and value.is_integer():
            request[name] = int(value)
        elif pd.isna(value) is not True:
            request[name] = value
    return request


set_model(NextTrackModel())
