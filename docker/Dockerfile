# One image for every role. PyPI's torch brings its own CUDA libraries.
FROM python:3.14-slim AS build
# Name PyTorch's index of CPU builds here for an image that is several GB smaller.
ARG PIP_EXTRA_INDEX_URL
ARG EXTRAS=postgres
RUN python -m venv /opt/loomsc
WORKDIR /source
COPY pyproject.toml README.md ./
COPY app app
COPY loomsc_core loomsc_core
COPY worker worker
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/loomsc/bin/pip install ".[$EXTRAS]"

FROM python:3.14-slim
COPY --from=build /opt/loomsc /opt/loomsc
# A new volume takes over the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home loomsc \
    && install -d -o loomsc -g loomsc -m 700 /var/lib/loomsc/data /var/lib/loomsc/files \
        /var/lib/loomsc/models
ENV PATH=/opt/loomsc/bin:$PATH \
    HF_HOME=/var/lib/loomsc/models \
    LOOMSC_DATA_DIR=/var/lib/loomsc/data
USER loomsc
WORKDIR /home/loomsc
EXPOSE 8000
CMD ["loomsc", "serve", "--host", "0.0.0.0"]
