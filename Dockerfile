FROM python:3.14-slim

COPY pyproject.toml README.md /src/
COPY service /src/service
# Any uid may be given to the container, so its data directory is open to all, as /tmp is.
RUN pip install --no-cache-dir "/src[dask,postgres]" \
    && useradd --create-home --uid 10001 statserve \
    && install -d -m 1777 /data

# Inside the container the server listens on every interface, so it requires a key.
ENV STATSERVE_HOST=0.0.0.0 STATSERVE_DATA_DIR=/data NUMBA_CACHE_DIR=/var/cache/numba
# Compile the numerics now, so that the first start is quick. On a read-only root, the server copies them to /data.
RUN python -m statserve.operations.compiling && chmod -R a+rwX /var/cache/numba

USER 10001
WORKDIR /tmp
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=4)"]
CMD ["statserve", "serve"]
