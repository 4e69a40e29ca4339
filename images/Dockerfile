# Build from the repository's root. docs/image.md lists the arguments and the optional mounts.
ARG BASE=python:3.11-slim-bookworm

# Empty, unless `--build-context wheels=FOLDER` replaces it.
FROM scratch AS wheels

FROM ${BASE} AS environment
USER 0
RUN python3 -m venv /opt/packtrain
ENV PATH=/opt/packtrain/bin:$PATH
COPY images/install.sh /opt/images/

FROM environment AS package
COPY images/requirements/build.txt /opt/images/
RUN --mount=type=secret,id=pip-config --mount=type=secret,id=pip-cert --mount=from=wheels,target=/run/wheels \
    sh /opt/images/install.sh --requirement /opt/images/build.txt
COPY pyproject.toml README.md LICENSE /source/
COPY components /source/components
COPY pipelines /source/pipelines
RUN pip install --quiet --no-index --no-deps --no-build-isolation --no-warn-script-location --root /staged /source

FROM environment

# torch is most of the image and changes least, so it has the lowest layer.
ARG VARIANT=cuda
ARG TORCH_INDEX_URL=
COPY images/requirements/${VARIANT}.txt /opt/images/torch.txt
RUN --mount=type=secret,id=pip-config --mount=type=secret,id=pip-cert --mount=from=wheels,target=/run/wheels \
    sh /opt/images/install.sh --requirement /opt/images/torch.txt ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"}

ARG COMPILER=auto
COPY images/compiler.sh /opt/images/
RUN --mount=type=secret,id=apt-sources --mount=type=secret,id=pip-cert \
    [ "$VARIANT" = cpu ] || sh /opt/images/compiler.sh "$COMPILER"

COPY images/requirements/common.txt /opt/images/
RUN --mount=type=secret,id=pip-config --mount=type=secret,id=pip-cert --mount=from=wheels,target=/run/wheels \
    sh /opt/images/install.sh --requirement /opt/images/common.txt

# Anyone may write to /scratch, since a cluster may choose the uid.
RUN echo 'packtrain:x:10001:10001::/scratch:/bin/sh' >>/etc/passwd \
    && echo 'packtrain:x:10001:' >>/etc/group \
    && install -d -m 1777 /scratch

# torch asks for the user's name, and $USER answers for a uid that has no passwd entry.
# Triton's and Inductor's caches follow $HOME and the temporary folder, so the root file system may be read-only.
ENV HOME=/scratch USER=packtrain PYTHONUNBUFFERED=1
# torch would send some plain matrix products to Triton. The plain path must work where Triton does not.
ENV TORCH_DISABLE_NATIVE_JIT=1
# Some clusters mount the GPU driver here without telling the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

COPY --from=package /staged/opt/packtrain /opt/packtrain

# Numeric, or Kubernetes cannot verify runAsNonRoot.
USER 10001:10001
WORKDIR /scratch

# Nothing above resolved dependencies, so a missing or stale pin must fail here.
RUN pip check --no-cache-dir --disable-pip-version-check \
    && python3 -c 'import kfp.dsl.executor_main, torch' \
    && packtrain --help >/dev/null \
    && packtrain-step --help >/dev/null

# Clears any entry point of the base image.
ENTRYPOINT []
CMD ["packtrain", "--help"]
