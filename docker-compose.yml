# docker compose up
#   The service alone. Its log says how to read the keys.
# STATSERVE_DASK_SCHEDULER=tcp://scheduler:8786 docker compose --profile cluster up --scale worker=4
#   The service, with its jobs on a Dask cluster.
# STATSERVE_API_KEY=… REGISTRY_PASSWORD=… docker compose --profile registry up proxy
#   Two servers that share PostgreSQL and an S3-compatible store, behind a proxy on port 8080.

x-dask: &dask
  build: .
  profiles: [cluster]
  networks: [cluster]
  init: true
  restart: unless-stopped
  healthcheck:
    disable: true

x-registry: &registry
  profiles: [registry]
  networks: [registry]
  restart: unless-stopped

x-server: &server
  <<: *registry
  build: .
  init: true
  read_only: true
  stop_grace_period: 30s
  environment:
    STATSERVE_API_KEY: ${STATSERVE_API_KEY:-}
    STATSERVE_PREDICT_KEY: ${STATSERVE_PREDICT_KEY:-}
    STATSERVE_DATABASE_URL: postgresql://statserve@postgres/statserve
    STATSERVE_OBJECT_STORE: s3://statserve/registry
    PGPASSWORD: ${REGISTRY_PASSWORD:-}
    AWS_ENDPOINT: http://objects:8333
    AWS_ACCESS_KEY_ID: statserve
    AWS_SECRET_ACCESS_KEY: ${REGISTRY_PASSWORD:-}
  depends_on:
    postgres: {condition: service_healthy}
    objects: {condition: service_healthy}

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

  server-1: *server
  server-2: *server

  postgres:
    <<: *registry
    image: postgres:15
    environment:
      POSTGRES_USER: statserve
      POSTGRES_PASSWORD: ${REGISTRY_PASSWORD:-}
    volumes:
      - catalogue:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username statserve
      interval: 5s

  objects:
    <<: *registry
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -ip=objects -ip.bind=0.0.0.0 -s3 -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: statserve
      AWS_SECRET_ACCESS_KEY: ${REGISTRY_PASSWORD:-}
    volumes:
      - objects:/data
    healthcheck:
      # The first check makes the bucket.
      test: >-
        wget -q -O /dev/null http://127.0.0.1:8888/buckets/statserve/
        || { echo "s3.bucket.create -name statserve" | weed shell -master=objects:9333; exit 1; }
      interval: 30s
      start_period: 60s
      start_interval: 2s

  proxy:
    <<: *registry
    image: nginx:1.28
    networks: [default, registry]
    ports:
      - "127.0.0.1:8080:8080"
    configs:
      - {source: proxy, target: /etc/nginx/conf.d/default.conf}
    depends_on:
      server-1: {condition: service_healthy}
      server-2: {condition: service_healthy}

configs:
  proxy:
    content: |
      resolver 127.0.0.11 valid=5s;  # Docker's own, as a restarted server may have a new address
      upstream statserve {
          zone statserve 64k;
          server server-1:8000 resolve fail_timeout=2s;
          server server-2:8000 resolve fail_timeout=2s;
          keepalive 64;
      }
      server {
          listen 8080;
          location / {
              proxy_pass http://statserve;
              proxy_http_version 1.1;
              proxy_set_header Connection "";
              proxy_set_header Host $$http_host;
              proxy_request_buffering off;
              client_max_body_size 0;
              proxy_connect_timeout 2s;
              proxy_read_timeout 660s;
          }
      }

networks:
  # Whoever can reach a Dask port can run code there, so none is published and this network has no way out.
  cluster:
    internal: true
  registry:
    internal: true

volumes:
  data:
  catalogue:
  objects:
