# A runtime image with Open MPI, ssh and your programs, for a user who is not root. From the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t ranktor .
#
# docs/deploying.md has the arguments.

# Both need apt. Debian 12 has Open MPI 4, and Debian 13 has Open MPI 5, which also runs programs that were built for 4.
ARG BUILD_IMAGE=rust:1-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

# The manifests, with an empty program in place of each source file. They change only when the dependencies do, or when
# a file is added, so the layer that is built from them stays in the cache.
FROM ${BUILD_IMAGE} AS manifests
COPY . /source
RUN cd /source && find . ! -type d ! -name 'Cargo.*' ! -name '*.rs' -delete \
    && find . -name '*.rs' -exec sh -c 'for file; do echo "fn main() { }" >"$file"; done' sh {} +

FROM ${BUILD_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libopenmpi-dev openmpi-bin libclang-dev \
    && rm -rf /var/lib/apt/lists/*
ARG RANKTOR=.
ARG EXAMPLES=heat
ARG CRATE=
ENV CARGO_TARGET_DIR=/target CARGO_PROFILE_RELEASE_STRIP=true
WORKDIR /source
COPY ${RANKTOR}/deploy/image/ /image/
COPY --from=manifests /source /source
# Dependencies that the manifests alone cannot build, such as patched ones, are left to the next step.
RUN /image/build-programs || true
COPY . /source
RUN find . -name '*.rs' -exec touch {} + && /image/build-programs && rm -r /target

FROM ${RUN_IMAGE}
# The host keys that the package makes would be the same in every container. Open MPI 5 brings 230 MB of compilers,
# which only UCX's benchmark for AMD's GPUs loads.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /usr/share/doc/* /usr/share/man/* /usr/share/locale/* /etc/ssh/ssh_host_* \
        /usr/lib/*/libLLVM* /usr/lib/*/libz3* /usr/lib/*/libamd_comgr* /usr/lib/*/libamdhip64* \
    && useradd --create-home --uid 10001 --password '*' --shell /bin/sh ranktor \
    && install -d -o ranktor -g ranktor /work
COPY --from=build /image/ssh_config /image/sshd_config /etc/ssh/
COPY --from=build /image/ranktor-keys /image/ranktor-launch /out/bin/ /usr/local/bin/
# Some engines, such as Docker 20.10, forbid one process to read another's memory. mpirun passes this on to its ranks.
ENV OMPI_MCA_btl_vader_single_copy_mechanism=none
USER 10001
WORKDIR /work
CMD ["ranktor", "doctor"]
