"""A module per task of the DAG, named after it."""
