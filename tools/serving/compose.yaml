# EXPORT_DIR=$PWD/serving/demo docker compose -f tools/serving/compose.yaml up
services:
  textgan:
    image: tensorflow/serving:2.20.0
    platform: linux/amd64 # The only one that the image is built for.
    environment:
      MODEL_NAME: textgan
    command:
      - --enable_batching
      - --batching_parameters_file=/config/batching.config
    volumes:
      - ${EXPORT_DIR:?Set EXPORT_DIR to the absolute path of --export_dir}:/models/textgan:ro
      - ./batching.config:/config/batching.config:ro
    # The server has no authentication, so only this machine may reach it.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
    mem_limit: 4g
    restart: unless-stopped
