# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster raises nothing, through a failover, a drain and a deploy
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x9 0x2 1x48}
      - {series: 'up{job="berth", instance="b"}', values: 1x60}
      - {series: 'berth_leader{instance="a"}', values: 1x9 stale}
      - {series: 'berth_leader{instance="b"}', values: 0x9 0 1x49}
      - {series: 'berth_ready{instance="b"}', values: 1x60}
      - {series: 'berth_attention{instance="b", kind="no_leader", severity="critical"}', values: _x10 1 stale}
      - {series: 'berth_attention{instance="b", kind="replica_down", severity="warning", subject="a"}', values: _x10 1x2 stale}
      - {series: 'berth_attention{instance="b", kind="below_budget", severity="critical", subject="web", berth_job="web"}', values: _x20 1x2 stale}
      - {series: 'berth_attention{instance="b", kind="drain_blocked", severity="warning", subject="r1"}', values: _x20 1x20 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 59m, exp_samples: []}

  - name: each item raises one alert in its own cluster, and a stale replica speaks only for the control plane
    interval: 1m
    input_series:
      - {series: 'up{job="berth", cluster="leaderless", instance="a"}', values: 1x40}
      - {series: 'berth_leader{cluster="leaderless", instance="a"}', values: 0x40}
      - {series: 'berth_attention{cluster="leaderless", instance="a", kind="no_leader", severity="critical"}', values: 1x40}
      - {series: 'up{job="berth", cluster="down"}', values: 0x40}
      - {series: 'berth_leader{cluster="sick", instance="a"}', values: 1x40}
      - {series: 'berth_ready{cluster="sick", instance="a"}', values: 1x40}
      - {series: 'berth_ready{cluster="sick", instance="b"}', values: 1x40}
      - {series: 'berth_ready{cluster="sick", instance="c"}', values: 0x40}
      - {series: 'berth_attention{cluster="sick", instance="a", kind="run_failed", severity="warning", subject="nightly", berth_job="nightly"}', values: 1x40}
      - {series: 'berth_attention{cluster="sick", instance="b", kind="run_failed", severity="warning", subject="nightly", berth_job="nightly"}', values: 1x40}
      - {series: 'berth_attention{cluster="sick", instance="a", kind="schedule_missed", severity="warning", subject="hourly", berth_job="hourly"}', values: 1x40}
      - {series: 'berth_attention{cluster="sick", instance="c", kind="etcd_unavailable", severity="critical", subject="c"}', values: 1x40}
      - {series: 'berth_attention{cluster="sick", instance="c", kind="no_leader", severity="critical"}', values: 1x40}
      - {series: 'berth_attention{cluster="sick", instance="c", kind="below_budget", severity="critical", subject="web", berth_job="web"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BerthNoLeader", cluster="leaderless"}', value: 1}
          - {labels: '{alertname="BerthNoLeader", cluster="down"}', value: 1}
          - {labels: '{alertname="BerthRunFailed", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthScheduleMissed", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthEtcdUnavailable", cluster="sick"}', value: 1}
    alert_rule_test:
      - alertname: BerthRunFailed
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: sick, kind: run_failed, subject: nightly, berth_job: nightly}
            exp_annotations: {summary: The last run of nightly has failed., next: Run `berth job show nightly`.}

  - name: each trouble with volumes has its alert
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x20}
      - {series: 'berth_leader{instance="a"}', values: 1x20}
      - {series: 'berth_ready{instance="a"}', values: 1x20}
      - {series: 'berth_attention{instance="a", kind="volume_missing", severity="critical", subject="db", berth_job="db"}', values: 1x20}
      - {series: 'berth_attention{instance="a", kind="volume_host_lost", severity="warning", subject="db", berth_job="db"}', values: 1x20}
      - {series: 'berth_attention{instance="a", kind="destroy_stalled", severity="warning", subject="old", berth_job="old"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BerthVolumeMissing", severity="critical"}', value: 1}
          - {labels: '{alertname="BerthVolumeHostLost", severity="warning"}', value: 1}
          - {labels: '{alertname="BerthDestroyStalled", severity="warning"}', value: 1}

  - name: a Prometheus that scrapes no replica says so
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="BerthNoLeader"}', value: 1}]
