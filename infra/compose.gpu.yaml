# Gives the GPUs to the service that trains. Add `-f infra/compose.gpu.yaml` to each command.
services:
  airflow-scheduler:
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
