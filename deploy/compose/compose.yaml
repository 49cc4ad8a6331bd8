# docker compose up --build
# docker compose exec postgres psql -U postgres shop -c "update orders set status = 'paid'"
# docker compose exec kafka /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 --topic shop.actions --from-beginning
# The console is at http://localhost:8417, with the token below. These secrets are for trying things only.
name: ecad

x-ecad: &ecad
  build: ../..
  environment:
    DB_PASSWORD: example
    ECAD_TOKEN: example
  volumes:
    - ./ecad.yaml:/etc/ecad/ecad.yaml:ro
    - ecad:/var/lib/ecad

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: example
    volumes:
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, which the server opens only once the schema is loaded.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 1s
      retries: 60

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"

  setup:
    <<: *ecad
    command: [setup]
    depends_on:
      postgres: {condition: service_healthy}

  ecad:
    <<: *ecad
    restart: on-failure
    ports: ["127.0.0.1:8417:8417"]
    depends_on:
      setup: {condition: service_completed_successfully}
      kafka: {condition: service_started}

volumes:
  ecad:
  postgres:
