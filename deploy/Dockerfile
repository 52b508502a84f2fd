# Build it in the unpacked release archive:  docker build -f deploy/Dockerfile -t capstan:0.2.0 .
# The base's glibc must be as new as that of the machine that built the archive.
ARG BASE=debian:12-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

COPY capstan /usr/local/bin/capstan
COPY plugins/*.wasm /plugins/

# Each Plugin file is a link into /etc/capstan, where the Deployment mounts its ConfigMap.
RUN capstan --version \
    && install -d /etc/capstan \
    && install -d -o 65532 -g 65532 /var/lib/capstan \
    && for wasm in /plugins/*.wasm; do \
        file="$(basename "$wasm" .wasm).yaml"; \
        printf 'apiVersion: capstan.dev/v1alpha1\nkind: ClusterPlugin\n' > "/etc/capstan/$file"; \
        ln -s "/etc/capstan/$file" "/plugins/$file"; \
    done

USER 65532:65532
ENV CAPSTAN_DATA_DIR=/var/lib/capstan/data CAPSTAN_CACHE_DIR=/var/lib/capstan/cache
ENTRYPOINT ["capstan"]
CMD ["run", "--plugins=/plugins"]
