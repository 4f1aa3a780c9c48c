# A system job, which has one task on each host. This loop stands in for a log shipper or a node exporter.
#
#   berth run examples/system.yaml --wait
#   berth agent decommission agent-1 --wait    # its task there stops last, and does not move
#   berth agent activate agent-1               # the host gets a task again
name: watcher
kind: system
command: |
  while :; do
    echo "$(date -u +%H:%M:%S) watching $BERTH_HOST"
    sleep 30
  done
resources: {cpus: 0.1, mem: 32MiB}
budget: {max_unavailable: 2}
deploy: {min_healthy: 1s}
