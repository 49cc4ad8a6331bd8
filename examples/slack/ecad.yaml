# Post large orders to a Slack channel, through an incoming webhook.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  slack: {webhook: {url: "${SLACK_WEBHOOK_URL}", raw: true, rate: 1/s}}  # raw: the body is data alone

rules:
  - name: large-order
    on: {table: orders, op: insert}
    with:
      # Slack reads <!channel> and links in text, so a customer's name is escaped.
      customer: {value: 'replace(replace(replace(new.customer, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")'}
      placed: {value: 'formatTime(new.placed_at, "%-d %b %Y at %H:%M", "America/New_York")'}
    when: new.total >= ${LARGE_ORDER:-1000}
    do:
      sink: slack
      data:
        text: 'format("%s ordered for $%.2f on %s", customer, new.total, placed)'
