"""The only code that uses MLflow."""

BUNDLE = "artifacts/bundle"
"""Where an MLflow model keeps the folder that `Recommender.load` opens."""
