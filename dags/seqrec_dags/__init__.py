"""When the pipeline runs: the nightly Airflow DAG."""

TAG = "seqrec"
SUMMARY = "seqrec_summary"
"""The XCom in which each task says what its run has done so far."""
