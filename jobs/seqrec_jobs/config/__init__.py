"""Settings, and their one parser. Light enough for the DAG and for `seqrec --help`."""
