# Build from the repository's root:
#   docker build -f deploy/Dockerfile --target station -t swathmap .
#   docker build -f deploy/Dockerfile --target worker -t swathmap-worker .
# The target `template` is for Dataflow; deploy/dataflow/build.sh builds it.

FROM apache/beam_python3.11_sdk:2.79.0 AS beam

# Google gives the launcher no version numbers.
# hadolint ignore=DL3007
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:latest AS launcher

FROM python:3.11-slim-bookworm AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.11-slim-bookworm AS station
# The GDAL inside rasterio's wheel expects the system's Expat.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir /wheel/*.whl \
    && useradd --system --uid 10001 --create-home swathmap \
    && install -d -o swathmap /surveys
USER 10001
WORKDIR /surveys
ENTRYPOINT ["swathmap"]

# Beam's boot program writes to folders that the runner mounts for root.
FROM station AS worker
# hadolint ignore=DL3002
USER 0
# The wheel is our own.
# hadolint ignore=DL3013
RUN for wheel in /wheel/*.whl; do pip install --no-cache-dir "${wheel}[aws,gcp]"; done
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM worker AS template
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY deploy/dataflow/launch.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
