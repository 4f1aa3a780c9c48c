# A service that tries each new version on one instance first. It needs only a shell.
#
#   berth run examples/canary.yaml --wait
#   sed 's/GREETING: hello/GREETING: ahoy/' examples/canary.yaml | berth run - --wait
#   berth endpoints greeter                # one instance has version 2
#   berth job promote greeter --wait       # or: berth job abort greeter --wait
name: greeter
instances: 4
command: echo "$GREETING from instance $BERTH_INSTANCE"; exec sleep 86400
env:
  GREETING: hello
resources: {cpus: 0.1, mem: 32MiB}
ports: 1
deploy:
  canary: 1
  min_healthy: 1s
  # With promote_after: 10m, a canary that lasts so long is promoted without you.
drain_delay: 1s
