# Prometheus alerts for ecad: list this file under rule_files. They take the scrape job to be named ecad.
# In a cluster, scrape each member at its own address.
# docs/runbook.md has the remedies.
groups:
  - name: ecad
    rules:
      # While a cluster has an active member, EcadMemberDown fires instead.
      - alert: EcadDown
        expr: up{job="ecad"} == 0 unless on (job) ecad_member_role{role="active"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: ecad on {{ $labels.instance }} does not answer, and the database's log may be growing.

      # By job, since a standby does not stream. Give each source its own job.
      - alert: EcadNotStreaming
        expr: max by (job) (ecad_source_state{state="streaming"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ecad of the job {{ $labels.job }} is reading the log; ecad status says why.

      - alert: EcadLagging
        expr: ecad_source_lag_seconds > 60 and ignoring (state) ecad_source_state{state="streaming"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ecad on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind the database.

      # Postgres only. Keep this above source.hold_log, and well below max_slot_wal_keep_size and the server's free disk.
      - alert: EcadRetainsLog
        expr: ecad_source_retained_log_bytes > 5 * 1024 ^ 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The database keeps {{ $value | humanize1024 }}B of log for ecad on {{ $labels.instance }}.

      - alert: EcadRuleStuck
        expr: ecad_busy_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: The rules of ecad on {{ $labels.instance }} have been at one step for {{ $value | humanizeDuration }}.

      - alert: EcadLookupDown
        expr: ecad_lookup_down == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The service of the lookup {{ $labels.lookup }} is down, so the firings of {{ $labels.rule }} become dead letters.

      - alert: EcadSinkStuck
        expr: ecad_sink_oldest_action_age_seconds > 300 and ecad_sink_paused == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An action for the sink {{ $labels.sink }} has waited for {{ $value | humanizeDuration }}.

      - alert: EcadOutboxFilling
        expr: ecad_outbox_bytes / ecad_outbox_limit_bytes > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The outbox of ecad on {{ $labels.instance }} is {{ $value | humanizePercentage }} full; when it is full, reading stops.

      # The second part leaves out a member that is no longer active, whose last samples would go on predicting.
      - alert: EcadDiskFilling
        expr: predict_linear(ecad_disk_room_bytes[30m], 3600) <= 0 and ecad_disk_room_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk of ecad's data_dir on {{ $labels.instance }} will be full within an hour; reading stops before that.

      - alert: EcadDeadLetters
        expr: ecad_dead_letters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ecad on {{ $labels.instance }} has {{ $value }} dead letters; see ecad dlq list.

      - alert: EcadReloadFailed
        expr: ecad_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ecad on {{ $labels.instance }} refused its config and runs the previous rules; a restart may fail.

  # Without a cluster these never fire.
  - name: ecad-cluster
    rules:
      # Looking back a day, it also fires when every member has gone from the list of targets.
      - alert: EcadNoActiveMember
        expr: count by (job) (count_over_time(ecad_cluster_members[1d])) unless on (job) ecad_source_state{state!="standby"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No member of the job {{ $labels.job }} is active; ecad status says why.

      - alert: EcadNoReadyStandby
        expr: sum by (job) (ecad_member_ready * ignoring (role) ecad_member_role{role="standby"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No standby of the job {{ $labels.job }} could take over; ecad status says why.

      - alert: EcadMemberDown
        expr: up{job="ecad"} == 0 and on (job) ecad_member_role{role="active"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The member on {{ $labels.instance }} does not answer; another one is active.

      - alert: EcadStandbyLagging
        expr: ecad_member_lag_seconds > 30 and ignoring (role) ecad_member_role{role="standby"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The standby on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind the active member.

      - alert: EcadShardNotStreaming
        expr: max by (job, shard) (ecad_shard_state{state="streaming"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} of the job {{ $labels.job }} is not replaying the log; ecad status says why.

      # A rolling update changes the active member once or twice.
      - alert: EcadTermsFlapping
        expr: sum by (job) (increase(ecad_member_terms_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The active member of the job {{ $labels.job }} keeps changing; the members' logs say why each term ended.
