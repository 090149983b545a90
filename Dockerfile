FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/tiltcert
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-dev --all-extras --no-install-project
COPY app app
COPY migrations migrations
COPY models models
RUN uv sync --frozen --no-dev --all-extras --no-editable

FROM python:3.12-slim
# LightGBM needs OpenMP's runtime.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home tiltcert && install -d -o tiltcert -m 700 /data
COPY --from=build /opt/tiltcert /opt/tiltcert
ENV PATH=/opt/tiltcert/bin:$PATH TILTCERT_HOME=/data NUMBA_CACHE_DIR=/home/tiltcert/kernels
USER 10001
# Compiles the numeric kernels now, so that no container starts by doing so.
RUN python -c "import tiltcert.api.app"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import urllib.request; urllib.request.build_opener(urllib.request.ProxyHandler({})).open('http://127.0.0.1:8000/ready')"]
CMD ["tiltcert", "serve", "--host", "0.0.0.0"]
