# Keep one Elasticsearch document for each film, with its actors' names, in step with three tables.
#
# Each write has its time as a version, so a retried dead letter cannot undo a later write or bring back a deleted film.
# Elasticsearch forgets a deleted document's version after index.gc_deletes, a minute by default, so set that to the
# age of the oldest dead letter that you would retry.
version: 1
source:
  url: ${DATABASE_URL}

sinks:
  index:
    webhook:
      url: ${ELASTICSEARCH_URL}/films/_bulk
      body: text
      batch: {size: 100, as: lines}
      max_in_flight: 4
      # The reply is 200 even if an item has failed. An item's 409 only means that the index has a later version.
      # Any other error of an item is a refusal, even the 429 of a busy node: the batch is halved and sent again with no
      # backoff, and an item that fails alone becomes a dead letter, for `ecad dlq retry`. Only a 429 to the whole
      # request is waited out. If items draw 429s, lower max_in_flight or set a rate.
      failed_when: reply.items == null || any(map(reply.items, .index ?? .delete), .error != null && .status != 409)
      keep_replies: true

rules:
  - name: film-changed
    on: {table: films}
    backfill: true
    do: {emit: reindex, data: {id: row.id}}

  - name: cast-changed
    on: {table: film_actors}
    do: {emit: reindex, data: {id: row.film_id}}

  - name: actor-changed
    on: {table: actors, columns: name}
    with:
      roles: {rows: film_actors, where: it.actor_id == row.id}
    do: {emit: reindex, for_each: roles, data: {id: each.film_id}}

  # Only this rule writes, and it reads the film anew, so a late change to an actor cannot index a deleted film.
  - name: index-film
    on: {event: reindex}
    by: event.id  # also the key, which keeps a film's writes in order
    debounce: 1s  # one write for a burst of changes
    with:
      film: {row: films, where: it.id == event.id}
      roles: {rows: film_actors, where: it.film_id == event.id}
      cast: {rows: actors, where: 'it.id in map(roles, .actor_id)'}
      target: {value: '{_id: string(event.id), version: floor(number(txn.time) * 1000), version_type: "external_gte"}'}
    do:
      - sink: index
        when: film != null
        data: 'toJSON({index: target}) + "\n" + toJSON({title: film.title, actors: map(cast, .name)})'
      - sink: index
        when: film == null
        data: 'toJSON({delete: target})'
