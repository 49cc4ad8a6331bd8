# For promtool test rules. Each case lists every alert that fires after 15 minutes. A series has a sample each minute.
rule_files: [../../../../deploy/alerts.yaml]
tests:
  - name: one ecad without a cluster, which was a member until lately
    interval: 1m
    input_series:
      - &a-up {series: 'up{job="ecad",instance="a"}', values: 1+0x15}
      - &a-streams {series: 'ecad_source_state{job="ecad",instance="a",state="streaming"}', values: 1+0x15}
      - {series: 'ecad_cluster_members{job="ecad",instance="a"}', values: 1 stale}
    promql_expr_test:
      - &firing {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 15m}

  - name: one ecad without a cluster is down
    interval: 1m
    input_series:
      - {series: 'up{job="ecad",instance="a"}', values: 0+0x15}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadDown"}', value: 1}]}

  - name: a healthy cluster, whose standby was active while its disk filled
    interval: 1m
    input_series:
      - *a-up
      - *a-streams
      - &a-members {series: 'ecad_cluster_members{job="ecad",instance="a"}', values: 2+0x15}
      - &a-active {series: 'ecad_member_role{job="ecad",instance="a",role="active"}', values: 1+0x15}
      - &a-no-standby {series: 'ecad_member_role{job="ecad",instance="a",role="standby"}', values: 0+0x15}
      - &a-ready {series: 'ecad_member_ready{job="ecad",instance="a"}', values: 1+0x15}
      - {series: 'ecad_member_terms_total{job="ecad",instance="a"}', values: 0 0 0 1+0x12}
      - &b-not-streaming {series: 'ecad_source_state{job="ecad",instance="b",state="streaming"}', values: 0+0x15}
      - &b-waits {series: 'ecad_source_state{job="ecad",instance="b",state="standby"}', values: 1+0x15}
      - &b-members {series: 'ecad_cluster_members{job="ecad",instance="b"}', values: 2+0x15}
      - &b-standby {series: 'ecad_member_role{job="ecad",instance="b",role="standby"}', values: 1+0x15}
      - &b-ready {series: 'ecad_member_ready{job="ecad",instance="b"}', values: 1+0x15}
      - {series: 'ecad_member_lag_seconds{job="ecad",instance="b"}', values: 0+0x15}
      - {series: 'ecad_disk_room_bytes{job="ecad",instance="b"}', values: 900 800 700 stale}
    promql_expr_test: [*firing]

  - name: the standby is down
    interval: 1m
    input_series: [*a-up, *a-streams, *a-members, *a-active, *a-no-standby, *a-ready, {series: 'up{job="ecad",instance="b"}', values: 0+0x15}]
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadMemberDown"}', value: 1}, {labels: '{alertname="EcadNoReadyStandby"}', value: 1}]}

  - name: the standby lags
    interval: 1m
    input_series:
      - *a-streams
      - *b-standby
      - {series: 'ecad_member_ready{job="ecad",instance="b"}', values: 0+0x15}
      - {series: 'ecad_member_lag_seconds{job="ecad",instance="b"}', values: 0+20x15}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadStandbyLagging"}', value: 1}, {labels: '{alertname="EcadNoReadyStandby"}', value: 1}]}

  - name: a shard is away
    interval: 1m
    input_series:
      - *a-streams
      - {series: 'ecad_shard_state{job="ecad",instance="a",shard="0",state="streaming"}', values: 1+0x15}
      - {series: 'ecad_shard_state{job="ecad",instance="a",shard="1",state="streaming"}', values: 0+0x15}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadShardNotStreaming"}', value: 1}]}

  - name: the standby does not take over
    interval: 1m
    input_series: [*b-not-streaming, *b-waits, *b-members, *b-standby, *b-ready]
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadNoActiveMember"}', value: 1}, {labels: '{alertname="EcadNotStreaming"}', value: 1}]}

  - name: every member has gone
    interval: 1m
    input_series:
      - {series: 'ecad_cluster_members{job="ecad",instance="a"}', values: 2 2 stale}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadNoActiveMember"}', value: 1}]}

  - name: the members take turns
    interval: 1m
    input_series:
      - {series: 'ecad_member_terms_total{job="ecad",instance="a"}', values: 1+0x7 2 2 3 3 4 4 4 4}
      - {series: 'ecad_member_terms_total{job="ecad",instance="b"}', values: 0+0x7 0 1 1 2 2 3 3 3}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="EcadTermsFlapping"}', value: 1}]}
