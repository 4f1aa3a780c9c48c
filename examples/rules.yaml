# A service that is placed by rules. The agents of `berth dev` have the attribute zone.
#
#   berth run examples/rules.yaml --wait
#   berth task list quorum
#   berth job scale quorum 6 --dry-run     # says which rule leaves no room
name: quorum
instances: 4
command: echo "instance $BERTH_INSTANCE is on $BERTH_HOST"; exec sleep 86400
resources: {cpus: 0.1, mem: 32MiB}
placement:
  rules:
    - {attribute: zone, spread: true}        # the same number in each zone
    - {attribute: rack, max_per: 2}          # never more than two in a rack
    - {attribute: host, max_per: 1}          # nor two on a host
    - {attribute: host, unlike: agent-1}   # and none on this host
