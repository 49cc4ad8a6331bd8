# Watch more devices than one machine could: each member keeps the timers of its own shards only.
# Run ecad setup once, and then ecad run for each member. Two members on one machine each need a LISTEN and a DATA_DIR.
version: 1
source:
  url: ${DATABASE_URL}
listen: ${LISTEN:-127.0.0.1:8417} # between machines, listen on an address that the others reach, and set token
data_dir: ${DATA_DIR:-ecad-data}

cluster:
  kafka: {brokers: ["${KAFKA:-localhost:9092}"]}
  shards: 4

sinks:
  alerts: {webhook: {url: "${ALERT_URL}"}}

rules:
  - name: device-offline # ecad check says: spread by the row's key
    on: {table: devices}
    when: "!row.online"
    for: 15s # short enough to watch
    do:
      sink: alerts
      data: {device: row.id}
