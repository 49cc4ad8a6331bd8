# Alert users who are inside a reported danger, or who move into one, and name the two shelters nearest to them.
# Points are longitude and latitude, and distances are metres.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  phones: {webhook: {url: "${PUSH_URL}"}}

channels:
  - name: danger-near-me
    params: [user]
    from: {me: locations, report: reports}
    where: me.user_id == params.user && geoDistance(me.at, report.at) <= report.radius
    with:
      nearby: {rows: shelters, where: "geoDistance(it.at, me.at) <= 5000"}
      names: {value: "map(sortBy(nearby, geoDistance(.at, me.at)), .name)"}
    data:
      report: report.id
      danger: report.kind
      shelters: "filter([names[0], names[1]], # != null)"
    subscriptions: {table: watchers, params: {user: row.user_id}, broker: '"phones"'}
