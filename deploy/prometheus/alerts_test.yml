# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster raises nothing, through a failover, a drain and a deploy
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x9 0x50}
      - {series: 'up{job="berth", instance="b"}', values: 1x60}
      - {series: 'berth_leader{instance="a"}', values: 1x9 stale}
      - {series: 'berth_leader{instance="b"}', values: 0x9 0 1x49}
      - {series: 'berth_ready{instance="b"}', values: 1x60}
      - {series: 'berth_standbys{instance="b"}', values: 2x9 1x50}
      - {series: 'berth_mesos_connected{instance="b"}', values: 1x9 0 1x49}
      - {series: 'berth_jobs_below_budget{instance="b"}', values: 0x20 1x2 0x40}
      - {series: 'berth_jobs_set_aside{instance="b"}', values: 0x20 1 0x42}
      - {series: 'berth_drain_remaining_tasks{instance="b"}', values: 100-1x60}
      - {series: 'berth_drains{instance="b", state="failed"}', values: 0x60}
      - {series: 'berth_schedule_overdue_seconds{instance="b"}', values: 0x60}
      - {series: 'berth_schedule_last_missed_timestamp_seconds{instance="b"}', values: 0x60}
      - {series: 'berth_etcd_size_bytes{instance="b"}', values: 70x60}
      - {series: 'berth_etcd_quota_bytes{instance="b"}', values: 100x30 0x30}
      - {series: 'berth_brake{instance="b", cause="pause"}', values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 59m, exp_samples: []}

  - name: each fault raises its alert, in its own cluster
    interval: 1m
    input_series:
      - {series: 'up{job="berth", cluster="leaderless"}', values: 1x40}
      - {series: 'berth_leader{cluster="leaderless"}', values: 0x40}
      - {series: 'up{job="berth", cluster="down"}', values: 0x40}
      - {series: 'berth_leader{cluster="sick"}', values: 1x40}
      - {series: 'berth_ready{cluster="sick"}', values: 1x40}
      - {series: 'berth_standbys{cluster="sick"}', values: 0x40}
      - {series: 'berth_mesos_connected{cluster="sick"}', values: 0x40}
      - {series: 'berth_jobs_below_budget{cluster="sick"}', values: 2x40}
      - {series: 'berth_jobs_set_aside{cluster="sick"}', values: 2x40}
      - {series: 'berth_drain_remaining_tasks{cluster="sick"}', values: 3x40}
      - {series: 'berth_schedule_overdue_seconds{cluster="sick"}', values: 0+60x40}
      - {series: 'berth_etcd_size_bytes{cluster="sick"}', values: 90x40}
      - {series: 'berth_etcd_quota_bytes{cluster="sick"}', values: 100x40}
      - {series: 'berth_brake{cluster="sick", cause="mass_loss"}', values: 1x40}
      - {series: 'berth_ready{cluster="late"}', values: 1x40}
      - {series: 'berth_drains{cluster="late", state="failed"}', values: 1x40}
      - {series: 'berth_schedule_last_missed_timestamp_seconds{cluster="late"}', values: 0x29 1800x10}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BerthNoLeader", cluster="leaderless"}', value: 1}
          - {labels: '{alertname="BerthNoLeader", cluster="down"}', value: 1}
          - {labels: '{alertname="BerthNoStandby", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthMesosDisconnected", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthBelowBudget", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthJobSetAside", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthDrainStuck", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthDrainStuck", cluster="late"}', value: 1}
          - {labels: '{alertname="BerthScheduleMissed", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthScheduleMissed", cluster="late"}', value: 1}
          - {labels: '{alertname="BerthEtcdNearQuota", cluster="sick"}', value: 1}
          - {labels: '{alertname="BerthBrakeHeld", cluster="sick"}', value: 1}
    alert_rule_test:
      - alertname: BerthEtcdNearQuota
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: sick}
            exp_annotations: {summary: "etcd is at 90% of its quota. When it is full, nothing is launched."}

  - name: a Prometheus that scrapes no replica says so
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="BerthNoLeader"}', value: 1}]
