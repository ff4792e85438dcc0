# docker compose up
#   The service alone. Its log says how to read the keys.
# STATSERVE_DASK_SCHEDULER=tcp://scheduler:8786 docker compose --profile cluster up --scale worker=4
#   The service, with its jobs on a Dask cluster.

x-dask: &dask
  build: .
  profiles: [cluster]
  networks: [cluster]
  init: true
  restart: unless-stopped
  healthcheck:
    disable: true

services:
  statserve:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
    environment:
      STATSERVE_API_KEY: ${STATSERVE_API_KEY:-}
      STATSERVE_PREDICT_KEY: ${STATSERVE_PREDICT_KEY:-}
      STATSERVE_DASK_SCHEDULER: ${STATSERVE_DASK_SCHEDULER:-}
    networks: [default, cluster]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  scheduler:
    <<: *dask
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *dask
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]

networks:
  # Whoever can reach a Dask port can run code there, so none is published and this network has no way out.
  cluster:
    internal: true

volumes:
  data:
