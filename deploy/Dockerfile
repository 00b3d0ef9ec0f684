# A runtime image with Open MPI, ssh and your programs, for a user who is not root. From the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t ranktor .
#
# docs/deploying.md has the arguments.

# Both need apt, and the same release, so that the programs find the MPI that they were built with.
ARG BUILD_IMAGE=rust:1-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libopenmpi-dev openmpi-bin libclang-dev \
    && rm -rf /var/lib/apt/lists/*
COPY . /source
ARG RANKTOR=.
ARG EXAMPLES=heat
ARG CRATE=
# One command for ranktor's programs, so that they share one build.
RUN cd /source && export CARGO_TARGET_DIR=/tmp/target \
    && cargo build --locked --release --features mpi --manifest-path "$RANKTOR/Cargo.toml" --bin ranktor \
        $(for example in $EXAMPLES; do echo "--example $example"; done) \
    && install -D -t /out/bin /tmp/target/release/ranktor \
        $(for example in $EXAMPLES; do echo "/tmp/target/release/examples/$example"; done) \
    && if [ -n "$CRATE" ]; then cargo install --root /out --features mpi --path "$CRATE"; fi \
    && cp -r "$RANKTOR/deploy/image" /image && rm -r /tmp/target

FROM ${RUN_IMAGE}
# The host keys that the package makes would be the same in every container.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --create-home --uid 10001 --password '*' --shell /bin/sh ranktor \
    && install -d -o ranktor -g ranktor /work
COPY --from=build /image/ssh_config /image/sshd_config /etc/ssh/
COPY --from=build /image/ranktor-keys /image/ranktor-launch /out/bin/ /usr/local/bin/
# Some engines, such as Docker 20.10, forbid one process to read another's memory. mpirun passes this on to its ranks.
ENV OMPI_MCA_btl_vader_single_copy_mechanism=none
USER 10001
WORKDIR /work
CMD ["ranktor", "doctor"]
