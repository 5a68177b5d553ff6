# The hub, the fleet commands and forecasts, without TensorFlow. From the project's root:
#   docker build -f docker/hub.Dockerfile -t spanwatch-hub .
ARG BASE=python:3.13-slim
FROM $BASE

RUN --mount=type=bind,target=/project \
    python3 -m venv /opt/spanwatch-hub \
    && /opt/spanwatch-hub/bin/pip install --quiet --no-cache-dir --constraint /project/constraints.txt '/project[hub]' \
    && useradd --uid 10001 --user-group --home-dir /data spanwatch \
    && install -d -o spanwatch -g spanwatch /data /nodes/1 /nodes/2

ENV PATH=/opt/spanwatch-hub/bin:$PATH
USER 10001:10001
# Mount a volume here: it holds the site.
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["spanwatch"]
CMD ["hub", "--site", "site", "--broker", "mqtts://mosquitto:8883", "--host", "0.0.0.0"]
