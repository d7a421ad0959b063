"""Fitting the network. Needs no Spark, Airflow or MLflow."""
