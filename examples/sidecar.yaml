# A service with a sidecar that reads what the main process writes. They share a directory on a volume. Both need only a shell.
#
#   berth run examples/sidecar.yaml --wait
#   berth logs orders --sidecar shipper
name: orders
instances: 2
command: |
  while :; do
    echo "$(date -u +%H:%M:%S) instance $BERTH_INSTANCE took an order" >> logs/orders.log
    sleep 5
  done
resources: {cpus: 0.1, mem: 32MiB}
volumes:
  - {name: logs, size: 100MiB}
sidecars:
  - name: shipper
    command: touch logs/orders.log; exec tail -f logs/orders.log
    resources: {cpus: 0.1, mem: 32MiB}
    health: {command: test -f logs/orders.log, interval: 1s}
deploy: {min_healthy: 1s}
