"""The MLflow model. This file is copied into each registered version and run from there."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from seqrec_model.errors import RequestError
from seqrec_model.recommender import Recommender

MAX_BATCH = 1000


class NextTrackModel(PythonModel):
    _skip_type_hint_validation = True  # the signature is stated, not inferred from these hints

    def load_context(self, context: PythonModelContext) -> None:
        self.recommender = Recommender.load(context.artifacts["bundle"])
        model = self.recommender.model
        known = model.catalogue.labels["track_id"][int(model.network_tracks[0])].as_py()
        self.recommender.recommend([known])  # compiles the kernels before the first real request

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        """Answer each row of requests."""
        try:
            if len(model_input) > MAX_BATCH:
                raise RequestError(
                    f"Send at most {MAX_BATCH} requests at once, not {len(model_input)}."
                )
            return list(self.recommender.answer_all(map(_request, model_input.to_dict("records"))))
        except RequestError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _request(row: dict[str, Any]) -> dict[str, Any]:
    """Undo what a data frame does: absent fields become NaN, and their columns floats."""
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
