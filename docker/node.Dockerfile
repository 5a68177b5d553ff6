# For linux/arm64, linux/arm/v7 and linux/amd64. From the project's root:
#   docker build -f docker/node.Dockerfile --platform linux/arm64 -t spanwatch-node .
ARG BASE=debian:trixie-slim
FROM $BASE

# numpy, litert, onnx or litert,onnx. arm/v7 always gets numpy.
ARG ENGINES=litert
# Set it to `wheels` to install from that folder, which deploy/wheels.sh fills.
ARG WHEELS=
RUN --mount=type=bind,target=/project \
    bash /project/deploy/environment.sh /opt/spanwatch-node "$ENGINES" "${WHEELS:+/project/$WHEELS}" \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /node spanwatch \
    && install -d -o spanwatch -g spanwatch /node

ENV PATH=/opt/spanwatch-node/bin:$PATH
USER 10001:10001
# Mount the folder that `spanwatch enroll` wrote here. The outbox and the flashed model are kept in it.
WORKDIR /node
ENTRYPOINT ["spanwatch-node"]
CMD ["run", "--config", "node.toml"]
