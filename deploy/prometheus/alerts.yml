# Alerts for Berth. They expect every replica to be scraped under the job "berth".
# To watch several clusters, give each one's targets a label named "cluster".
#
# An alert fires for each item that `berth status` has listed for some time. It has the item's
# labels: kind, severity, subject and, for a job's item, berth_job.
groups:
  - name: berth
    rules:
      # A replica that is not ready has an old copy of the store, so only its word on the control plane counts.
      - record: berth:attention
        expr: |
          max by (cluster, kind, severity, subject, berth_job) (
            berth_attention and on (cluster, instance) berth_ready == 1
            or berth_attention{kind=~"no_leader|etcd_.*|replica_.*"}
          )

      - alert: BerthNoLeader
        expr: |
          max by (cluster) (berth:attention{kind="no_leader"}) unless max by (cluster) (berth_leader) == 1
          or max by (cluster) (up{job="berth"}) == 0
          or absent(up{job="berth"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, or none can be scraped. Tasks run on, but none is started or replaced.
          next: Check that a replica runs and reaches etcd.

      - alert: BerthEtcdUnavailable
        expr: berth:attention{kind="etcd_unavailable"}
        for: 1m
        annotations:
          summary: "A replica cannot use etcd. Without a quorum, nothing is launched or killed."
          next: "Run `berth status`."

      - alert: BerthMesosDisconnected
        expr: berth:attention{kind="mesos_disconnected"}
        for: 2m
        annotations:
          summary: "The leader is not subscribed to Mesos."
          next: "Run `berth status`."

      - alert: BerthDamagedRecords
        expr: berth:attention{kind="damaged"}
        for: 1m
        annotations:
          summary: "Stored records cannot be decoded, and their jobs are not scheduled."
          next: "Run `berth status`."

      - alert: BerthRackLost
        expr: berth:attention{kind="rack_lost"}
        for: 2m
        annotations:
          summary: "Rack {{ $labels.subject }} has no live agent."
          next: "Run `berth rack show {{ $labels.subject }}`."

      - alert: BerthJobSetAside
        expr: berth:attention{kind="set_aside"}
        for: 1m
        annotations:
          summary: "Berth failed to plan {{ $labels.subject }}, and no longer replaces its tasks."
          next: "Run `berth job show {{ $labels.subject }}`."

      - alert: BerthVolumeMissing
        expr: berth:attention{kind="volume_missing"}
        for: 1m
        annotations:
          summary: "A host no longer has a persistent volume of {{ $labels.subject }}."
          next: "Run `berth volume list {{ $labels.subject }}`, and check that host's disks."

      - alert: BerthBelowBudget
        expr: berth:attention{kind="below_budget"}
        for: 5m
        annotations:
          summary: "{{ $labels.subject }} has fewer healthy instances than its budget allows."
          next: "Run `berth job show {{ $labels.subject }}`."

      - alert: BerthBrakeHeld
        expr: berth:attention{kind="brake"}
        for: 10m
        annotations:
          summary: "Berth is paused, or holds back the replacement of lost tasks."
          next: "Run `berth status`."

      - alert: BerthReplicaDown
        expr: berth:attention{kind="replica_down"}
        for: 5m
        annotations:
          summary: "Replica {{ $labels.subject }} is down."
          next: "Run `berth status`."

      - alert: BerthNoStandby
        expr: berth:attention{kind="no_standby"}
        for: 5m
        annotations:
          summary: "No standby is caught up, so nothing can take over from the leader."
          next: "Run `berth status`."

      - alert: BerthReplicaProblem
        expr: berth:attention{kind="replica_problem"}
        for: 5m
        annotations:
          summary: "A replica lags, has a wrong clock, or cannot use its tokens file or reach Mesos."
          next: "Run `berth status`."

      - alert: BerthEtcdDegraded
        expr: berth:attention{kind="etcd_degraded"}
        for: 5m
        annotations:
          summary: "A member of etcd does not answer, or etcd cannot be compacted."
          next: "Run `berth status`."

      - alert: BerthEtcdNearQuota
        expr: berth:attention{kind="etcd_space"}
        for: 5m
        annotations:
          summary: "etcd is near its quota. When it is full, nothing is launched."
          next: "Run `berth status`."

      - alert: BerthAgentsLost
        expr: berth:attention{kind=~"agents_lost|unheard"}
        for: 10m
        annotations:
          summary: "Mesos has lost agents, or has not heard from them."
          next: "Run `berth status`."

      - alert: BerthVolumeHostLost
        expr: berth:attention{kind="volume_host_lost"}
        for: 10m
        annotations:
          summary: "An instance of {{ $labels.subject }} waits for the lost host that has its volumes."
          next: "Bring the host back. `berth status` names it, and the other way on."

      - alert: BerthDestroyStalled
        expr: berth:attention{kind="destroy_stalled"}
        for: 5m
        annotations:
          summary: "A volume of {{ $labels.subject }} was to be destroyed, and is still there."
          next: "Check that Mesos's ACLs let Berth's principal destroy volumes and unreserve resources."

      - alert: BerthDrainStuck
        expr: berth:attention{kind="drain_failed"}
        for: 1m
        annotations:
          summary: "The decommission of {{ $labels.subject }} has passed its deadline."
          next: "Run `berth status`."

      - alert: BerthDrainStuck
        expr: berth:attention{kind="drain_blocked"}
        for: 30m
        annotations:
          summary: "The decommission of {{ $labels.subject }} is blocked."
          next: "Run `berth status`."

      - alert: BerthDeployFailed
        expr: berth:attention{kind="deploy_failed"}
        for: 1m
        annotations:
          summary: "The deploy of {{ $labels.subject }} has failed."
          next: "Run `berth job show {{ $labels.subject }}`."

      - alert: BerthRunFailed
        expr: berth:attention{kind="run_failed"}
        for: 1m
        annotations:
          summary: "The last run of {{ $labels.subject }} has failed."
          next: "Run `berth job show {{ $labels.subject }}`."

      - alert: BerthScheduleMissed
        expr: berth:attention{kind="schedule_missed"}
        for: 1m
        annotations:
          summary: "A scheduled run of {{ $labels.subject }} is overdue, or was skipped."
          next: "Run `berth job runs {{ $labels.subject }}`."

      - alert: BerthJobUnsteady
        expr: berth:attention{kind=~"unreachable|restarting|stalled"}
        for: 10m
        annotations:
          summary: "{{ $labels.subject }} has tasks that are out of reach, keep failing, or do not come on."
          next: "Run `berth job show {{ $labels.subject }}`."

      - alert: BerthStrayTasks
        expr: berth:attention{kind="strays"}
        for: 10m
        annotations:
          summary: "Mesos runs tasks that the store lacks."
          next: "Run `berth status`."

      - alert: BerthWorkWaiting
        expr: berth:attention{kind="waiting"}
        for: 30m
        annotations:
          summary: "Tasks of {{ $labels.subject }} have been waiting for 30 minutes."
          next: "Run `berth job show {{ $labels.subject }}`."
