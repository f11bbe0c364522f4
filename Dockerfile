# memtap as a sidecar. docs/sidecar.md is the manual, and scripts/check_image.py runs these steps without Docker.

ARG PYTHON_IMAGE=python:3.12-slim-trixie

FROM ${PYTHON_IMAGE} AS build
# Extras of pyproject.toml, separated by commas: --build-arg EXTRAS=postgres,presidio
ARG EXTRAS=""
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY . .
# The lock pins every version, also that of setuptools. Only wheels are taken, so no compiler is needed.
RUN python -m pip install --no-cache-dir --constraint requirements.lock setuptools \
    && python -m venv --without-pip /opt/memtap \
    && python -m pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /tmp/wheel . \
    && python -m pip --python /opt/memtap/bin/python install --no-cache-dir --only-binary :all: \
        --constraint requirements.lock "$(echo /tmp/wheel/*.whl)${EXTRAS:+[${EXTRAS}]}" dumb-init==1.2.5.post1

FROM ${PYTHON_IMAGE}
# The base image has no bytecode, and a read-only root cannot keep any: each process would compile its imports anew.
RUN python -m compileall -q -x 'site-packages|/tests?/|idlelib|lib2to3|tkinter|turtle' /usr/local/lib/python3.*/ \
    && install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /opt/memtap /opt/memtap

# All that memtap writes is in /data. That includes SQLite's temporary files.
ENV PATH=/opt/memtap/bin:${PATH} \
    HOME=/data \
    TMPDIR=/data \
    MEMTAP_CA_DIR=/data/ca \
    MEMTAP_LOG_FORMAT=json
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8877 8878
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["memtap", "health"]
# PID 1 has to reap orphans, and to pass on a stop that comes before Python is listening for one.
# Only `serve` is signalled: it stops its own processes, in the order that loses no call.
ENTRYPOINT ["dumb-init", "--single-child", "--", "memtap"]
CMD ["serve"]
