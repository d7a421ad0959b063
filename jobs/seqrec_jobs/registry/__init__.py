"""The only code that uses MLflow."""
