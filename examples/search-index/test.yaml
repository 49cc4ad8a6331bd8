start: 2026-01-01T00:00:00Z
tables:
  films: id bigint primary key, title text
  actors: id bigint primary key, name text
  film_actors: film_id bigint, actor_id bigint, primary key (film_id, actor_id)
rows:
  films: [{id: 1, title: Dunes}, {id: 2, title: Tides}, {id: 3, title: Embers}]
  actors: [{id: 7, name: Ann}, {id: 8, name: Bo}]
  film_actors: [{film_id: 1, actor_id: 7}, {film_id: 1, actor_id: 8}, {film_id: 2, actor_id: 7}, {film_id: 3, actor_id: 8}]

tests:
  - name: a change to an actor updates all their films
    steps:
      - update: {actors: {id: 7, name: Anna}}
      - wait: 1s
        expect:
          - rule: index-film
            key: 1
            data: |-
              {"index":{"_id":"1","version":1767225601000,"version_type":"external_gte"}}
              {"title":"Dunes","actors":["Anna","Bo"]}
          - rule: index-film
            key: 2
            data: |-
              {"index":{"_id":"2","version":1767225601000,"version_type":"external_gte"}}
              {"title":"Tides","actors":["Anna"]}

  - name: a deleted film stays deleted, even while its cast is still there
    steps:
      - delete: {films: {id: 2}}
      - wait: 1s
        expect: {rule: index-film, key: 2, data: '{"delete":{"_id":"2","version":1767225601000,"version_type":"external_gte"}}'}
      - update: {actors: {id: 7, name: Anna}}
      - wait: 1s
        expect:
          - {rule: index-film, key: 1}
          - {rule: index-film, key: 2, data: '{"delete":{"_id":"2","version":1767225602000,"version_type":"external_gte"}}'}
