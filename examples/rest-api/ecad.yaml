# Keep a CRM's contacts in step with a table: PUT a row that is new or changed, and DELETE one that is gone.
#
# A dead letter holds the row as it was, so `ecad dlq retry` of an old PUT can overwrite a newer state, or recreate a
# deleted contact. Drop that letter instead, and send the row as it is now:
#   ecad backfill sync-contact --where 'row.code == "c-17"'
# A backfill sends no DELETE. Retry a refused one only if the row is still gone.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  crm:
    webhook:
      url: ${CRM_URL}  # such as https://crm.example/v1
      oauth2: {token_url: "${CRM_TOKEN_URL}", client_id: ecad, client_secret: "${CRM_CLIENT_SECRET}"}
      rate: 5/s
      raw: true           # the body is data alone
      keep_replies: true  # a dead letter says what the CRM objected to

rules:
  - name: sync-contact
    on: {table: customers, columns: [name, email]}
    backfill: true
    do:
      sink: crm
      method: 'op == "delete" ? "DELETE" : "PUT"'  # this DELETE has no body, and a 404 to it is success
      path: ['"contacts"', row.code]
      params: {notify: false}
      data: {name: row.name, email: row.email}
