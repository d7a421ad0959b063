"""The HTTP server of `seqrec serve`. It needs no Spark or Airflow."""
