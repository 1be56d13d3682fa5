# From the project's root: docker build --file cluster/Dockerfile --tag my-registry/vbd:0.1.0 .
# One image serves every node. PyTorch brings its own CUDA 13 libraries, so a GPU host needs only the driver.
FROM rayproject/ray:2.61.0-py311

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1 \
    MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /opt/vbd
COPY --chown=ray . .
RUN pip install --no-cache-dir --constraint constraints.txt --editable .
