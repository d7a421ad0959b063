"""When the pipeline runs: the nightly Airflow DAG."""
