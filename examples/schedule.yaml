# Two jobs that run by the clock.
#
#   berth run examples/schedule.yaml
#   berth job runs tick
#   berth job trigger nightly
name: tick
kind: batch
schedule: "*/10 * * * * *" # with six fields, the first is seconds
command: echo "the run for $BERTH_SCHEDULED_TIME is on $BERTH_HOST"
resources: {cpus: 0.1, mem: 32MiB}
catch_up: none
---
name: nightly
kind: batch
schedule: "30 2 * * *" # once each day, also on the days when the clocks change
time_zone: Europe/Berlin
overlap: queue
catch_up: 2d
command: df -k .
resources: {cpus: 0.1, mem: 32MiB}
retries: 3
timeout: 1h
