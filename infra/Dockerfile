# One image for every role: Airflow, Spark, training and MLflow. Build it from the repository's root:
#   docker build -f infra/Dockerfile -t seqrec .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml README.md ./
COPY seqrec_model seqrec_model
COPY jobs jobs
COPY dags dags
RUN pip install --no-cache-dir ".[all]"

RUN useradd --create-home --uid 1000 seqrec && install -d -o seqrec -g seqrec /var/lib/seqrec
USER seqrec
WORKDIR /var/lib/seqrec
ENV SEQREC_HOME=/var/lib/seqrec MLFLOW_DISABLE_TELEMETRY=true TZ=UTC

ENTRYPOINT ["tini", "--"]
CMD ["seqrec", "--help"]
