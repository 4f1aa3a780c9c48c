# A service that is spread evenly over racks, and a small batch job. Both need only a shell.
#
#   berth run examples/web.yaml
#   berth rack decommission r1 --wait
name: web
instances: 6
# This loop stands in for a server. A real one would listen on $PORT_HTTP, and be checked with
# health: {http: /ready}.
command: |
  trap 'echo "stopping"; exit 0' TERM
  echo "instance $BERTH_INSTANCE on $BERTH_HOST in rack $BERTH_RACK has port $PORT_HTTP"
  touch ready
  while :; do
    sleep 10 &
    wait $!
    echo "$(date -u +%H:%M:%S) still up"
  done
resources: {cpus: 0.5, mem: 128MiB}
ports:
  - name: http
placement:
  rack_sensitive: true
health: {command: test -f ready, interval: 1s, grace: 30s}
deploy: {min_healthy: 1s}
drain_delay: 1s
---
name: squares
kind: batch
instances: 8
command: echo "$BERTH_INSTANCE squared is $((BERTH_INSTANCE * BERTH_INSTANCE))"
resources: {cpus: 0.1, mem: 32MiB}
retries: 2
