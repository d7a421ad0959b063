# PostgreSQL, Airflow, MLflow and a Spark cluster on one machine. See docs/deploy.md.
name: seqrec

x-seqrec: &seqrec
  image: seqrec:local
  pull_policy: never
  restart: unless-stopped
  volumes:
    - home:/var/lib/seqrec
    - ${SEQREC_LOGS:?name the folder with the logs in infra/.env}:/logs:ro
    - ./dags:/etc/seqrec/dags:ro
    - ./settings/compose.toml:/etc/seqrec/seqrec.toml:ro

x-airflow-environment: &airflow-environment
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password in infra/.env}
  # The first start writes random keys to airflow.cfg there, which all the services then share.
  AIRFLOW_HOME: /var/lib/seqrec/airflow
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://seqrec@postgres/airflow
  AIRFLOW__CORE__DAGS_FOLDER: /etc/seqrec/dags
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /var/lib/seqrec/airflow/passwords.json
  AIRFLOW_CONN_SEQREC_SPARK: spark://spark-master:7077

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: seqrec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password in infra/.env}
      POSTGRES_DB: airflow
    configs:
      - source: databases
        target: /docker-entrypoint-initdb.d/databases.sql
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=seqrec, --dbname=mlflow]
      interval: 5s
      retries: 24

  setup:
    <<: *seqrec
    build: { context: .., dockerfile: infra/Dockerfile }
    pull_policy: build
    restart: "no"
    command:
      - bash
      - -ec
      - |
        umask 077
        airflow db migrate
        python -c 'import json, os; print(json.dumps({"admin": os.environ["AIRFLOW_PASSWORD"]}))' \
          > "$$AIRFLOW_HOME/passwords.json"
    environment:
      <<: *airflow-environment
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?choose a password in infra/.env}
    depends_on:
      postgres: { condition: service_healthy }

  mlflow:
    <<: *seqrec
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --artifacts-destination=/var/lib/seqrec/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password in infra/.env}
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://seqrec@postgres/mlflow
      MLFLOW_MODEL_CATALOG_URI: ""
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5000"]
      interval: 5s
      retries: 36
    depends_on: &after-setup
      setup: { condition: service_completed_successfully }

  spark-master:
    <<: *seqrec
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    depends_on: *after-setup

  spark-worker:
    <<: *seqrec
    command:
      - spark-class
      - org.apache.spark.deploy.worker.Worker
      - --work-dir
      - /tmp/spark
      - spark://spark-master:7077
    environment:
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    deploy: { replicas: 2 }
    depends_on: [spark-master]

  airflow-api:
    <<: *seqrec
    command: [airflow, api-server]
    environment: *airflow-environment
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8080"]
      interval: 5s
      retries: 36
    depends_on: *after-setup

  airflow-dag-processor:
    <<: *seqrec
    command: [airflow, dag-processor]
    environment: *airflow-environment
    depends_on: *after-setup

  airflow-triggerer:
    <<: *seqrec
    command: [airflow, triggerer, --skip-serve-logs]
    environment: *airflow-environment
    depends_on: *after-setup

  # It starts again until the first night has made a model.
  serve:
    <<: *seqrec
    command: [seqrec, serve, --config, /etc/seqrec/seqrec.toml, --host, 0.0.0.0, --workers, "2"]
    environment:
      SEQREC_TOKEN: ${SEQREC_TOKEN:?choose a token in infra/.env}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      mlflow: { condition: service_healthy }

  # Runs the tasks too: the Spark drivers and the training.
  airflow-scheduler:
    <<: *seqrec
    command: [airflow, scheduler, --skip-serve-logs]
    environment: *airflow-environment
    shm_size: 2gb
    depends_on:
      airflow-api: { condition: service_healthy }
      mlflow: { condition: service_healthy }
      spark-worker: { condition: service_started }

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  home:
  postgres:
