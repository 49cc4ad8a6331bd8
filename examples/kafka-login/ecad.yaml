# Send refunds to two Kafka clusters that take no password: one wants an OAuth token, and one is Amazon MSK with IAM.
# Keep the sink that you need. `ecad check` logs in to each, and says what is missing.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  oauth:
    kafka:
      brokers: ${KAFKA}
      topic: refunds
      tls: true
      sasl:
        mechanism: oauthbearer
        oauth2: {token_url: "${TOKEN_URL}", client_id: ecad, client_secret: "${CLIENT_SECRET}"}
  msk:
    kafka:
      brokers: ${MSK_BROKERS}  # the IAM listener
      topic: refunds
      tls: true
      sasl: {mechanism: aws-msk-iam, region: eu-west-1}  # credentials come from the environment, a profile or a role

rules:
  - name: refund-made
    on: {table: refunds, op: insert}
    do:
      - {sink: oauth, key: new.order_id, data: new}
      - {sink: msk, key: new.order_id, data: new}
