# Alerts for Berth. They expect every replica to be scraped under the job "berth".
# To watch several clusters, give each one's targets a label named "cluster".
groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: |
          max by (cluster) (berth_leader) == 0
          or max by (cluster) (up{job="berth"}) == 0
          or absent(up{job="berth"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, or none can be scraped. Tasks run on, but none is started or replaced.

      - alert: BerthNoStandby
        expr: max by (cluster) (berth_standbys and berth_leader == 1) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No standby is caught up, so nothing can take over from the leader.

      - alert: BerthMesosDisconnected
        expr: max by (cluster) (berth_mesos_connected and berth_leader == 1) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The leader is not subscribed to Mesos. `berth status` gives the cause.

      - alert: BerthBelowBudget
        expr: max by (cluster) (berth_jobs_below_budget and berth_ready == 1) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Services with fewer healthy instances than their budget allows: {{ $value }}. `berth status` names them."

      - alert: BerthJobSetAside
        expr: max by (cluster) (berth_jobs_set_aside and berth_ready == 1) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Jobs that Berth failed to plan, and whose tasks it no longer replaces: {{ $value }}. `berth status` gives the cause."

      - alert: BerthDrainStuck
        expr: |
          max by (cluster) (berth_drains{state="failed"} and ignoring (state) berth_ready == 1) > 0
          or max by (cluster) (
            berth_drain_remaining_tasks > 0 and changes(berth_drain_remaining_tasks[30m]) == 0
            and berth_drain_remaining_tasks offset 30m and berth_ready == 1
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A decommission has passed its deadline, or none has moved a task in 30 minutes. `berth status` says what blocks it.

      - alert: BerthScheduleMissed
        expr: |
          max by (cluster) (berth_schedule_overdue_seconds and berth_ready == 1) > 120
          or time() - max by (cluster) (max_over_time(berth_schedule_last_missed_timestamp_seconds[15m]) > 0) < 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A scheduled run is overdue, or was skipped. `berth events` names the job.

      - alert: BerthEtcdNearQuota
        expr: max by (cluster) (berth_etcd_size_bytes / (berth_etcd_quota_bytes > 0)) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "etcd is at {{ $value | humanizePercentage }} of its quota. When it is full, nothing is launched."

      - alert: BerthBrakeHeld
        expr: max by (cluster, cause) (berth_brake and ignoring (cause) berth_ready == 1) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The brake is on ({{ $labels.cause }}). `berth status` shows what `berth resume` would do."
