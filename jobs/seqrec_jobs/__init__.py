"""The pipeline's stages and commands: data in, data out."""

import os

# MLflow reads this on import, and reports usage to its makers without it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
