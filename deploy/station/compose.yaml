# A shore station: Kafka, the stream and the map.
#   ADDRESS=192.168.1.10 SURVEY=mill-pond SWATHMAP_TOKEN=... docker compose up -d
# ADDRESS is this machine's address on the boats' network. The broker takes pings from anyone who
# can reach it, so it listens there and nowhere else. On an open network, use TLS and SASL.
name: swathmap

x-swathmap: &swathmap
  image: swathmap
  build: { context: ../.., dockerfile: deploy/Dockerfile, target: station }
  restart: unless-stopped
  volumes: ["surveys:/surveys"]

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["${ADDRESS:?the address of this machine for the boats}:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: BOATS://:9092,STATION://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: BOATS://${ADDRESS}:9092,STATION://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: BOATS:PLAINTEXT,STATION:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STATION
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server=localhost:19092]
      interval: 5m
      start_period: 2m
      start_interval: 5s

  stream:
    <<: *swathmap
    command:
      - stream
      - --kafka=kafka:19092
      - --survey=${SURVEY:?the name of the survey}
      - --out=/surveys/${SURVEY}
      - --metrics=9100
    depends_on:
      kafka: { condition: service_healthy }
    stop_grace_period: 5m # it writes the survey's files as it stops
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/health')"]
      start_period: 1m
      start_interval: 2s

  map:
    <<: *swathmap
    command: [serve, "/surveys/${SURVEY}", --host=0.0.0.0, --port=8080]
    ports: ["${ADDRESS}:8080:8080"]
    environment:
      SWATHMAP_TOKEN: ${SWATHMAP_TOKEN:?a password for the map}
    depends_on:
      stream: { condition: service_healthy }

volumes:
  kafka:
  surveys:
