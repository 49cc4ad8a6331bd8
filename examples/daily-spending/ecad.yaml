# Once a day, the accounts that spent over 10,000. There may be millions of accounts, each an open group all day.
version: 1
source:
  url: ${DATABASE_URL}

# The whole process keeps within this, and the groups that do not fit stay in data_dir. Give the container 576 MiB.
memory: 512MiB

sinks:
  risk: {kafka: {brokers: "${KAFKA:-localhost:9092}", topic: accounts.spending}}

rules:
  - name: daily-spending
    on: {table: payments, op: insert}
    window:
      size: 1d
      group_by: {account: new.account}
      aggregate: {total: sum(new.amount), merchants: distinct(new.merchant)}
      having: total > 10000
    do: {sink: risk}
