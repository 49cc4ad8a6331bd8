# Post large orders to a Slack channel, through an incoming webhook.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  slack: {webhook: {url: "${SLACK_WEBHOOK_URL}", raw: true, max_in_flight: 1}}  # raw: the body is data alone

rules:
  - name: large-order
    on: {table: orders, op: insert}
    with:
      # Slack reads <!channel> and links in text, so a customer's name is escaped.
      customer: {value: 'replace(replace(replace(new.customer, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")'}
    when: new.total >= ${LARGE_ORDER:-1000}
    do:
      sink: slack
      data:
        text: 'customer + " ordered for $" + string(new.total)'
