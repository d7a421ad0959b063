"""The one file that seqrec needs in an Airflow's DAGs folder."""

from seqrec_dags.nightly import nightly_dag

# Further arguments go to every task: on_failure_callback=SlackNotifier(...), owner="music".
dag = nightly_dag(home="/var/lib/seqrec", settings="/etc/seqrec/seqrec.toml")
