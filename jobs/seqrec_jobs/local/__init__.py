"""Airflow and the MLflow UI on one machine."""
