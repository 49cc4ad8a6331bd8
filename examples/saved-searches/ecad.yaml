# Tell each subscriber of the listings that fit their search. To save one:
#   curl -X PUT localhost:8417/v1/channels/homes/subscriptions/search-1 -H 'Content-Type: application/json' \
#     -d '{"params": {"city": "Oslo", "most": 1500}, "broker": "mailer"}'
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  mailer: {webhook: {url: "${MAILER_URL}"}}

channels:
  - name: homes
    params: [city, most]
    from: {home: listings}
    where: home.city == params.city && home.rent <= params.most
    data: {listing: home.id, rent: home.rent}
    notify: [added, updated, removed]
