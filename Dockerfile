FROM python:3.13-slim

COPY pyproject.toml README.md /src/
COPY service /src/service
RUN pip install --no-cache-dir "/src[dask]" \
    && useradd --create-home --uid 10001 statserve \
    && install -d -o statserve -m 700 /data

USER statserve
WORKDIR /home/statserve
# Inside the container the server listens on every interface, so it requires a key.
ENV STATSERVE_HOST=0.0.0.0 STATSERVE_DATA_DIR=/data NUMBA_CACHE_DIR=/home/statserve/numba
# Compile the numerics now, so that the first start is quick.
RUN python -c "import statserve.api.app"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=4)"]
CMD ["statserve", "serve"]
