openapi: 3.0.3
info:
  title: ecad
  version: "1"
  description: >
    Operates one ecad daemon. Replies may gain members, so ignore those that you do not know. Numbers in row data keep
    every digit, and need a JSON parser that does too. A JSON body may have up to 1 MiB. In a cluster, a standby passes
    each request to the active member, except those for /healthz, /readyz and /metrics. With shards, a reply covers
    them all. One that needs a shard waits up to 5 s for it, and is then 503; /v1/status lists it as away.
servers:
  - url: /
security:
  - token: []
  - {}

paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the process is alive
      security: []
      responses:
        "200": {description: The answer., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the log is being read, or a standby could take over
      description: 200 while streaming, and on a cluster's standby that has caught up. Otherwise 503.
      security: []
      responses:
        "200": {description: The answer., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        "200": {description: The answer., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This document
      responses:
        "200": {description: The answer., content: {application/yaml: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      operationId: getStatus
      summary: The source, and each rule and sink
      description: While a cluster has no active member, a standby answers with the state standby, its cause, the cluster and empty lists.
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/redactions:
    get:
      operationId: getRedactions
      summary: What ecad tail needs to know of the columns that hold redacted values
      responses:
        "200": {description: "The answer, whose form may change with any release.", content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history:
    get:
      operationId: getHistory
      summary: Throughput and lag in each second of the last five minutes
      parameters:
        - {name: after, in: query, description: "Only later samples.", schema: {type: string, format: date-time}}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/feed:
    get:
      operationId: getFeed
      summary: Recent transactions and firings
      description: The daemon records for 15 s after each call, so poll. It is a sample for people, and no way to consume changes.
      parameters:
        - {name: after, in: query, description: "The next of an earlier reply.", schema: {type: string}}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reload:
    post:
      operationId: reload
      summary: Read the config again
      description: 422 if the config has mistakes. The previous rules then stay in force.
      parameters:
        - {name: reset_changed, in: query, description: Discard the state that the config cannot take over., schema: {type: boolean, default: false}}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Reloaded"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: raiseEvent
      summary: Raise an external event, or one for each line
      description: 404 if no rule listens to it. Of NDJSON, all lines are stored or none, and a 400 names the bad line.
      parameters:
        - {name: Idempotency-Key, in: header, description: "An event with a key that came in the last seven days is not raised again.", schema: {type: string, maxLength: 1024}}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Value"}}
          application/x-ndjson: {schema: {type: string, description: "One JSON value a line, up to 1 MiB in all. Blank lines are passed over."}}
      responses:
        "202": {description: It is stored., content: {application/json: {schema: {$ref: "#/components/schemas/Raised"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/pause:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: pauseRule
      summary: Pause a rule at the database's present position
      parameters:
        - name: now
          in: query
          description: Stop the rule even inside a transaction. What it has yet to evaluate up to the pause becomes dead letters.
          schema: {type: boolean, default: false}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Paused"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/resume:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resumeRule
      summary: Resume a rule
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Paused"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/reset:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resetRule
      summary: Discard a rule's pending state
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Reset"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/backfill:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: startBackfill
      summary: Show a rule its tables' rows as inserts
      description: It waits behind the rule's other requests. One that equals a request under way adds nothing.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/BackfillSelection"}}}}
      responses:
        "202": {description: It is stored., content: {application/json: {schema: {$ref: "#/components/schemas/Backfill"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: cancelBackfill
      summary: Cancel a backfill
      responses:
        "200": {description: Done., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/backfill/dry-run:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: dryRunBackfill
      summary: The actions that a backfill would give
      description: It changes nothing, and the rule starts with no state. One runs at a time.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/BackfillSelection"}}}}
      responses:
        "200":
          description: >-
            One JSON object a line, with an action {rule, sink, key, topic, method, path, params, headers, data} or a dead_letter {rule, cause, data}.
            The last has totals {tables, rows, actions, dead_letters, timers_pending}, or an error.
          content: {application/x-ndjson: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/waiting:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: getWaiting
      summary: What a rule is waiting for
      parameters:
        - {name: key, in: query, description: "Spelt as in an action's partitionkey. Without it, the first 100 keys.", schema: {type: string}}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/WaitingList"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rules/{name}/results:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: getResults
      summary: A window rule's recent results
      description: They are kept in memory only. Other kinds of rule have none.
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/ResultsList"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sinks/{name}/pause:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: pauseSink
      summary: Pause a sink at the database's present position
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Paused"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sinks/{name}/resume:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resumeSink
      summary: Resume a sink
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Paused"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sinks/{name}/reset:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resetSink
      summary: Discard a sink's queue
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Reset"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/feeds/{name}/reset:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resetFeeds
      summary: Let an event's feeds go on past their gaps
      description: The name is the event's. A feed without a gap keeps its place. The offsets of the event's removed feeds are discarded.
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/FeedsReset"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sinks/{name}/replay:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: replay
      summary: Queue retained actions again
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}}}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Replayed"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dead-letters:
    get:
      operationId: listDeadLetters
      summary: Dead letters, oldest first
      parameters:
        - {name: rule, in: query, description: "Only this rule's.", schema: {type: string}}
        - {name: sink, in: query, description: "Only this sink's.", schema: {type: string}}
        - {name: after, in: query, description: "The next of an earlier reply.", schema: {type: string}}
        - {name: limit, in: query, description: "A page also ends at 8 MiB.", schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterPage"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dead-letters/{id}:
    get:
      operationId: getDeadLetter
      summary: One dead letter
      parameters:
        - {$ref: "#/components/parameters/ID"}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetter"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dead-letters/count:
    get:
      operationId: countDeadLetters
      summary: How many dead letters there are
      parameters:
        - {name: rule, in: query, schema: {type: string}}
        - {name: sink, in: query, schema: {type: string}}
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterCount"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dead-letters/retry:
    post:
      operationId: retryDeadLetters
      summary: Evaluate failed firings again, and queue refused actions again
      parameters:
        - {name: wait, in: query, description: "Wait up to 3 s for the sinks, and say what they made of the actions.", schema: {type: boolean, default: false}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterChoice"}}}}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLettersSettled"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dead-letters/drop:
    post:
      operationId: dropDeadLetters
      summary: Discard dead letters
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterChoice"}}}}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLettersSettled"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/channels/{name}/subscriptions:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: loadSubscriptions
      summary: Put subscriptions in bulk
      description: Each line is a SubscriptionRequest with an id, of up to 128 KiB. The body may be of any size.
      requestBody: {required: true, content: {application/x-ndjson: {schema: {type: string}}}}
      responses:
        "200": {description: All are stored., content: {application/json: {schema: {$ref: "#/components/schemas/Loaded"}}}}
        default:
          description: With 422, the lines that did not fail are stored.
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/LoadProblem"}}}
  /v1/channels/{name}/subscriptions/{id}:
    parameters: [{$ref: "#/components/parameters/Name"}, {$ref: "#/components/parameters/ID"}]
    put:
      operationId: putSubscription
      summary: Add or replace a subscription
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionRequest"}}}}
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Subscription"}}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getSubscription
      summary: One subscription
      responses:
        "200": {description: The answer., content: {application/json: {schema: {$ref: "#/components/schemas/Subscription"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteSubscription
      summary: Delete a subscription
      responses:
        "200": {description: Done., content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/channels/{name}/subscriptions/{id}/results:
    parameters: [{$ref: "#/components/parameters/Name"}, {$ref: "#/components/parameters/ID"}]
    get:
      operationId: getSubscriptionResults
      summary: Page or stream a subscription's kept results
      description: To a client that accepts text/event-stream, each result is an event whose id is its sequence.
      parameters:
        - {name: after, in: query, description: "A sequence.", schema: {type: string}}
        - {name: limit, in: query, description: "The most in a page.", schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: Last-Event-ID, in: header, description: "Takes the place of after.", schema: {type: string}}
      responses:
        "200":
          description: The answer.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ChannelResultPage"}}
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The config's token, if it has one."}
  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string}}
    ID: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Problem:
      description: A refusal or a failure, as RFC 9457 has it.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Value: {description: Any JSON value., nullable: true}
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer, format: int64}
        detail: {type: string, description: "The cause, and what to do."}
    Status:
      type: object
      required: [source, rules, sinks, backfills, copies, withheld, dead_letters, outbox_bytes, max_outbox, memory_bytes, max_memory, waiting_commands, reload, lookups_down]
      properties:
        source: {$ref: "#/components/schemas/Source"}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
        sinks: {type: array, items: {$ref: "#/components/schemas/Sink"}}
        backfills: {type: array, items: {$ref: "#/components/schemas/Backfill"}}
        copies: {type: array, items: {$ref: "#/components/schemas/Copy"}}
        withheld: {type: array, items: {$ref: "#/components/schemas/WithheldColumn"}}
        feeds: {type: array, items: {$ref: "#/components/schemas/Feed"}, description: Absent if the config has none.}
        wildcards:
          type: object
          description: Counts the tables that wildcards match. Absent if no rule has one.
          required: [watched, new, left_out]
          properties:
            watched: {type: integer}
            new: {type: integer, description: Those whose rows the rules have not been shown yet.}
            left_out: {type: integer, description: Those that cannot be watched. Each has a warning.}
        dead_letters: {type: integer, format: int64}
        outbox_bytes: {type: integer, format: int64, description: "Queued actions and dead letters."}
        max_outbox: {type: integer, format: int64, description: "With shards, the sum of theirs."}
        disk_room_bytes: {type: integer, format: int64, description: What the disk of data_dir takes before reading stops. Absent if the disk does not tell.}
        memory_bytes: {type: integer, format: int64, description: "About the daemon's resident size; 0 if none runs."}
        max_memory: {type: integer, format: int64, description: "memory, with copy_cache."}
        waiting_commands: {type: integer, format: int64, description: "Requests whose place in the log is not reached yet."}
        reload: {$ref: "#/components/schemas/LastReload"}
        lookups_down:
          type: array
          description: The query and get lookups that fail at once, since their service is down.
          items:
            type: object
            required: [rule, lookup, since, cause]
            properties:
              rule: {type: string}
              lookup: {type: string}
              since: {type: string, format: date-time}
              cause: {type: string}
        cluster: {$ref: "#/components/schemas/Cluster"}
        shards:
          type: array
          description: By index. Absent without shards. The figures of rules, sinks, dead letters and the outbox cover those that are not away.
          items: {$ref: "#/components/schemas/Shard"}
    Shard:
      type: object
      description: The figures are 0 while it is away.
      required: [index, state, lag_chunks, lag_seconds, queued, dead_letters, outbox_bytes]
      properties:
        index: {type: integer}
        member: {type: string, description: "Absent if none runs it."}
        state: {type: string, enum: [streaming, connecting, blocked, stopped, away], description: "Of its replay of the log; away if it does not answer."}
        cause: {type: string, description: "Why it is not streaming."}
        lag_chunks: {type: integer, format: int64, description: "Chunks of the log that it has not replayed."}
        lag_seconds: {type: number}
        queued: {type: integer, format: int64, description: "Actions, for all sinks."}
        dead_letters: {type: integer, format: int64}
        outbox_bytes: {type: integer, format: int64}
    Cluster:
      type: object
      description: Absent without a cluster.
      required: [topic, members]
      properties:
        member: {type: string, description: "The id of the member that answered."}
        topic: {type: string, description: "The state topic."}
        members: {type: array, description: "Those heard from in the last five seconds, by id.", items: {$ref: "#/components/schemas/Member"}}
    Member:
      type: object
      required: [id, role, ready, lag_records, lag_seconds, terms]
      properties:
        id: {type: string}
        url: {type: string, description: "Absent if its listen is off."}
        role: {type: string, enum: [active, standby, rebuilding]}
        since: {type: string, format: date-time, description: "When it took that role, by its own clock."}
        ready: {type: boolean, description: "What its /readyz says."}
        cause: {type: string, description: "Why it is not ready."}
        other_rules: {type: boolean, description: "A standby's config has other rules or tables than those in force, so a takeover changes them. Absent if false."}
        lag_records: {type: integer, format: int64, description: "Offsets of the state topic that it has not read."}
        lag_seconds: {type: number, description: "How long ago it had last read them all."}
        progress: {type: number, minimum: 0, maximum: 1, description: "Of a rebuild. Absent at 0."}
        terms: {type: integer, format: int64, description: "Times that it has become active since its process began."}
        shard_count: {type: integer, description: "Its cluster.shards. Absent if 1."}
        shards: {type: array, items: {$ref: "#/components/schemas/MemberShard"}, description: "Those that it is dealt."}
    MemberShard:
      type: object
      required: [index, state]
      properties:
        index: {type: integer}
        state: {type: string, enum: [running, starting, following], description: "It follows a shard that is to move to it."}
        cause: {type: string, description: "What it is waiting for."}
        since: {type: string, format: date-time}
    Source:
      type: object
      required: [name, url, state, position, lag_bytes, lag_seconds, retained_bytes, transactions, writes, reconnects]
      properties:
        name: {type: string}
        url: {type: string, description: "Without credentials."}
        state: {type: string, enum: [streaming, connecting, standby, blocked, stopped]}
        since: {type: string, format: date-time}
        cause: {type: string, description: "Why it is not streaming."}
        position: {type: string}
        clock: {type: string, format: date-time, description: "The log's clock."}
        lag_bytes: {type: integer, format: int64}
        lag_seconds: {type: number}
        retained_bytes: {type: integer, format: int64, description: "Log that the server keeps for ecad; on MySQL, all its binlogs."}
        busy_seconds: {type: number, description: "How long the rules have been at one transaction, timer or event, if over a second."}
        warnings:
          type: array
          description: "What may make actions wrong, late or missing, such as a truncated partition."
          items:
            type: object
            required: [cause, remedy]
            properties:
              cause: {type: string}
              remedy: {type: string}
              like_previous: {type: boolean, description: "The warning before this one says the same of another table or shard."}
        transactions: {type: integer, format: int64, description: "Since the daemon began, as are writes and reconnects."}
        writes: {type: integer, format: int64}
        reconnects: {type: integer, format: int64}
    Rule:
      type: object
      required: [name, kind, enabled, paused, fired, failed, dead_letters]
      properties:
        name: {type: string}
        kind: {type: string, description: "Such as row, sequence, window or channel."}
        enabled: {type: boolean}
        paused: {type: boolean}
        fired: {type: integer, format: int64}
        failed: {type: integer, format: int64, description: "Every dead letter that it has made."}
        dead_letters: {type: integer, format: int64, description: "Those still stored, its refused actions included."}
        last_fired_at: {type: string, format: date-time}
        last_error: {type: string}
        last_error_at: {type: string, format: date-time}
        holding: {type: object, additionalProperties: {type: integer, format: int64}, description: "What it keeps between transactions, such as timers."}
    Sink:
      type: object
      required: [name, kind, state, paused, queued, queued_bytes, oldest_seconds, settled, dead_letters, failed_attempts, blocked_keys]
      properties:
        name: {type: string}
        kind: {type: string}
        state: {type: string, enum: [ok, retrying, held]}
        paused: {type: boolean}
        queued: {type: integer, format: int64}
        queued_bytes: {type: integer, format: int64}
        oldest_seconds: {type: number, description: "How long the first action has been queued."}
        settled: {type: integer, format: int64, description: "Actions that were delivered, dead or discarded."}
        dead_letters: {type: integer, format: int64}
        failed_attempts: {type: integer, format: int64}
        superseded: {type: integer, format: int64, description: "Retried dead letters that gave way to newer writes, since the sink was opened."}
        blocked_keys: {type: integer, format: int64}
        last_error: {type: string, description: "It stays after a recovery."}
        last_error_at: {type: string, format: date-time}
    Backfill:
      type: object
      required: [rule, rows, estimated_rows, tables, tables_done, requests]
      properties:
        rule: {type: string}
        rows: {type: integer, format: int64}
        estimated_rows: {type: integer, format: int64, description: "The database's guess for the tables so far, and 0 at first."}
        table: {type: string, description: "The one that is being read."}
        tables: {type: integer, description: "All of them, also those that are done."}
        tables_done: {type: integer}
        requests: {type: array, description: "In the order in which they are served.", items: {$ref: "#/components/schemas/BackfillRequest"}}
        last_error: {type: string}
    BackfillRequest:
      type: object
      required: [tables_left]
      properties:
        tables: {type: array, items: {type: string}}
        where: {type: string}
        automatic: {type: boolean, description: "ecad has chosen the tables, since they are new to the rule."}
        tables_left: {type: integer}
    BackfillSelection:
      type: object
      properties:
        tables: {type: array, items: {type: string}, description: "Some of the rule's tables, which may have wildcards. Default: all."}
        where: {type: string, description: "A condition on each row, such as row.id > 1000."}
    Copy:
      type: object
      required: [table, state, rows]
      properties:
        table: {type: string}
        state: {type: string, enum: [missing, taking, waiting, current, stale]}
        rows: {type: integer, format: int64}
        estimated: {type: integer, format: int64, description: "The size of the table, while it is being read."}
        tables: {type: integer, description: "How many copies are being taken in a row, while this one is."}
        tables_done: {type: integer, description: "How many of those came before it."}
    WithheldColumn:
      type: object
      description: A column that is redacted since a migration, though the config does not name it.
      required: [table, column, cause]
      properties:
        table: {type: string}
        column: {type: string}
        cause: {type: string, description: "Why, and what to do."}
    LastReload:
      type: object
      required: [state, failures]
      properties:
        state: {type: string, enum: [idle, checking, preparing, copying, catching_up, switching], description: "Of the one under way."}
        at: {type: string, format: date-time}
        error: {type: string, description: "The previous rules are still in force."}
        failures: {type: integer, format: int64}
    History:
      type: object
      required: [samples]
      properties:
        samples: {type: array, items: {$ref: "#/components/schemas/Sample"}}
    Sample:
      type: object
      required: [time, transactions, writes, actions, lag_bytes, lag_seconds]
      properties:
        time: {type: string, format: date-time}
        transactions: {type: number, description: "Per second, as are writes and actions."}
        writes: {type: number}
        actions: {type: number, description: "Dead letters included."}
        lag_bytes: {type: integer, format: int64}
        lag_seconds: {type: number}
    Activity:
      type: object
      required: [entries, next, sampled]
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/ActivityEntry"}, description: "Oldest first."}
        next: {type: string}
        sampled: {type: boolean, description: "More is happening than the activity records."}
        gaps: {type: array, items: {type: string}, description: "Entries since after are missing just above each of these ids."}
        epoch: {type: string, description: "It changes when other rules come into force, which may redact what earlier entries show."}
    ActivityEntry:
      type: object
      required: [id, kind, time, skipped, writes, changes, more_changes, actions, more_actions]
      properties:
        id: {type: string}
        kind: {type: string, enum: [transaction, timer, request], description: "A request is such as an HTTP event, a backfill or a retry."}
        time: {type: string, format: date-time}
        position: {type: string}
        txid: {type: string}
        skipped: {type: integer, format: int64, description: "Transactions since the last recorded one."}
        writes: {type: integer, format: int64}
        changes: {type: array, items: {$ref: "#/components/schemas/ActivityChange"}}
        more_changes: {type: boolean, description: "changes is only the beginning of the net effect."}
        actions: {type: array, items: {$ref: "#/components/schemas/ActivityAction"}}
        more_actions: {type: integer, format: int64}
        failures: {type: array, items: {$ref: "#/components/schemas/ActivityFailure"}, description: "Firings that became dead letters. Absent if none."}
        more_failures: {type: integer, format: int64}
    ActivityFailure:
      type: object
      required: [rule, cause]
      properties:
        rule: {type: string}
        key: {type: string}
        cause: {type: string}
    ActivityChange:
      type: object
      description: A net change. Long values and wide rows are cut short, and marked with an ellipsis.
      required: [op, schema, table, key, old, new, changed]
      properties:
        op: {type: string, enum: [insert, update, delete, truncate]}
        schema: {type: string}
        table: {type: string}
        key: {type: object, nullable: true}
        old: {type: object, nullable: true}
        new: {type: object, nullable: true}
        changed: {type: array, items: {type: string}}
    ActivityAction:
      type: object
      description: Long data is replaced by a string of its beginning.
      required: [rule]
      properties:
        rule: {type: string}
        sink: {type: string}
        emit: {type: string, description: "The name of a derived event, in place of a sink."}
        request: {type: string, description: "Such as PUT /people/7, for an action that has its own method, path or params."}
        key: {type: string}
        data: {$ref: "#/components/schemas/Value"}
    WaitingList:
      type: object
      required: [waiting]
      properties:
        waiting: {type: array, items: {$ref: "#/components/schemas/Waiting"}}
    Waiting:
      type: object
      required: [key, state, for]
      properties:
        key: {type: string, description: "Empty where all share one."}
        state: {type: string, description: "Such as open, waiting, firing or quiet."}
        for: {type: string, description: "What must happen next."}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        data: {$ref: "#/components/schemas/Value"}
    ResultsList:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/Results"}, description: "Oldest first."}
    Results:
      type: object
      required: [time, groups, omitted]
      properties:
        time: {type: string, format: date-time, description: "The window's end, or where it has no time, a second of the log's clock."}
        groups: {type: array, items: {$ref: "#/components/schemas/Result"}, description: "The first ten that fired."}
        omitted: {type: integer, format: int64, description: "Firings for other groups."}
    Result:
      type: object
      required: [key, values]
      properties:
        key: {type: string}
        values: {type: object, additionalProperties: {type: number}, description: "The aggregates that are numbers."}
    Reloaded:
      type: object
      required: [rules, sinks]
      properties:
        rules: {type: integer, format: int64}
        sinks: {type: integer, format: int64}
        warnings: {type: array, items: {type: string}}
        discarded:
          type: array
          description: What reset_changed has discarded.
          items:
            type: object
            required: [rule, held]
            properties:
              rule: {type: string}
              held: {type: string}
    Feed:
      type: object
      required: [event, topic, state, offsets, lag, records]
      properties:
        event: {type: string}
        topic: {type: string}
        state: {type: string, enum: [reading, held, gap, unheard, stopped]}
        cause: {type: string, description: Why it is not being read.}
        remedy: {type: string}
        offsets: {type: array, items: {type: integer, format: int64}, description: "Each partition's next one, as it is stored."}
        lag: {type: integer, format: int64, description: The offsets from there to the ends that were last seen.}
        records: {type: integer, format: int64, description: "Those that raised the event or became dead letters, since the process began."}
    FeedsReset:
      type: object
      required: [event, accepted, forgotten]
      properties:
        event: {type: string}
        accepted: {type: array, items: {type: string}, description: Describes each gap that a feed has gone past.}
        forgotten: {type: array, items: {type: string}, description: "The topics of removed feeds, whose offsets were discarded."}
    Raised:
      type: object
      required: [event, duplicate]
      properties:
        event: {type: string}
        duplicate: {type: boolean, description: "The idempotency key was seen before, so nothing was raised."}
        events: {type: integer, description: How many the body has. Only for NDJSON.}
    Paused:
      type: object
      required: [target, name, paused, applied]
      properties:
        target: {type: string, enum: [rule, sink]}
        name: {type: string}
        paused: {type: boolean}
        applied: {type: boolean, description: "False while ecad, or one of its shards, has yet to read the log up to the request."}
    Reset:
      type: object
      required: [target, name, discarded, reloaded]
      properties:
        target: {type: string, enum: [rule, sink]}
        name: {type: string}
        discarded: {type: integer, format: int64, description: "A sink's actions."}
        reloaded: {type: boolean, description: "The config file was taken in the same step."}
        warnings: {type: array, items: {type: string}, description: "Those of a config file that was accepted."}
    ReplayRequest:
      type: object
      additionalProperties: false
      required: [since]
      properties:
        since: {type: string, format: date-time}
        rule: {type: string}
    Replayed:
      type: object
      required: [sink, actions]
      properties:
        sink: {type: string}
        actions: {type: integer, format: int64}
    DeadLetterPage:
      type: object
      required: [dead_letters]
      properties:
        dead_letters: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
        next: {type: string, description: "Present if there may be more."}
    DeadLetter:
      type: object
      description: change is what the rule was looking at, and action the CloudEvent that the sink refused.
      required: [id, time, rule, cause]
      properties:
        id: {type: string}
        time: {type: string, format: date-time}
        rule: {type: string}
        sink: {type: string, description: "Absent if the rule failed."}
        key: {type: string, description: "The action's partition key, or the row's or group's that the rule failed on; cut at 200 bytes."}
        first_id: {type: string, description: "The id of the firing's first dead letter, if it has failed again in a retry."}
        cause: {type: string}
        position: {type: string}
        txid: {type: string}
        change: {$ref: "#/components/schemas/Value"}
        action: {$ref: "#/components/schemas/Value"}
        method: {type: string, description: "The action's own, for a webhook; so are path and params."}
        path: {type: string, description: "Percent-encoded, and without the sink's url."}
        params: {type: object, additionalProperties: {type: array, items: {type: string}}}
    DeadLetterChoice:
      type: object
      description: Give at least one. A letter must pass all that are given.
      additionalProperties: false
      properties:
        ids: {type: array, items: {type: string}}
        rule: {type: string}
        sink: {type: string}
        all: {type: boolean}
        counted: {$ref: "#/components/schemas/DeadLetterCount"}
    DeadLetterCount:
      type: object
      description: In a choice, it leaves out the letters that have come since. If they cannot be told from the others, the reply is 409.
      required: [count, through]
      properties:
        count: {type: integer, format: int64}
        through: {type: string, description: "The id of the last."}
    DeadLettersSettled:
      type: object
      required: [done, failed_again, left]
      properties:
        done: {type: integer, format: int64}
        failed_again: {type: integer, format: int64, description: "Firings that became new dead letters."}
        left: {type: integer, format: int64, description: "Those that cannot be tried again."}
        reason: {type: string, description: "Why the first of those cannot."}
        refused_again: {type: integer, format: int64, description: "With wait, actions that a sink made new dead letters. Absent if 0."}
        refusal: {type: string, description: "The cause of the first of those."}
        superseded: {type: integer, format: int64, description: "With wait, actions that gave way to newer writes. Absent if 0."}
        queued_at: {type: array, items: {type: string}, description: "With wait, the sinks that have yet to settle some of the actions."}
    SubscriptionRequest:
      type: object
      additionalProperties: false
      properties:
        id: {type: string, description: "In a bulk load only."}
        params: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        broker: {type: string, description: "A sink. Without one, results are only kept."}
    Subscription:
      type: object
      required: [id, params]
      properties:
        id: {type: string}
        params: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
        broker: {type: string}
        table: {type: string, description: "The table whose row makes it."}
    Deleted:
      type: object
      required: [id, deleted]
      properties:
        id: {type: string}
        deleted: {type: boolean}
    Loaded:
      type: object
      required: [accepted, failed]
      properties:
        accepted: {type: integer, format: int64}
        failed: {type: integer, format: int64}
    LoadProblem:
      type: object
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer, format: int64}
        detail: {type: string}
        accepted: {type: integer, format: int64}
        failed: {type: integer, format: int64}
        errors: {type: array, items: {$ref: "#/components/schemas/LineError"}, description: "The first 1,000."}
    LineError:
      type: object
      required: [line, detail]
      properties:
        line: {type: integer, format: int64}
        id: {type: string}
        detail: {type: string}
    ChannelResultPage:
      type: object
      required: [results, next, more]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/ChannelResult"}}
        next: {type: string, description: "The value of after for the next page."}
        more: {type: boolean}
    ChannelResult:
      type: object
      required: [sequence, time, key, change, result]
      properties:
        sequence: {type: string}
        time: {type: string, format: date-time}
        key: {type: string}
        change: {type: string, enum: [added, updated, removed, current]}
        result: {$ref: "#/components/schemas/Value"}
