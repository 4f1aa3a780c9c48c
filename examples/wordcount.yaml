# Counts words in parallel and merges the counts. The merge step prints the result, which starts
# with "16 the", and leaves it in /tmp/berth-wordcount-$(id -u)/result.
#
#   berth run examples/wordcount.yaml --wait
#
# The steps meet in one directory. On a real cluster, set WORK to a path that all agents share.
name: wordcount
kind: workflow
env:
  WORK: /tmp/berth-wordcount
  PAUSE: 2 # seconds that each count waits: time enough to kill the leader
resources: {cpus: 0.1, mem: 32MiB}
steps:
  - name: prepare
    command: |
      set -e
      dir="$WORK-$(id -u)"
      rm -rf "$dir"
      mkdir -m 700 "$dir"

  - name: count
    needs: [prepare]
    command: |
      set -e
      dir="$WORK-$(id -u)"
      sleep "$PAUSE"
      printf '%s\n' "$BERTH_INPUT" | tr -cs '[:alpha:]' '[\n*]' | tr '[:upper:]' '[:lower:]' |
        grep . | sort | uniq -c > "$dir/draft-$BERTH_INSTANCE"
      mv "$dir/draft-$BERTH_INSTANCE" "$dir/part-$BERTH_INSTANCE"
    executor: {slots: 4} # instances on one agent share an executor
    placement: {patience: 5s}
    inputs: # one instance each; a real job would name files, and the hosts that hold them
      - {value: "The ship waits outside the harbour.", prefer_hosts: [agent-1, agent-4]}
      - {value: "The pilot brings the ship to a berth.", prefer_hosts: [agent-1, agent-5]}
      - {value: "The crane lifts the cargo.", prefer_hosts: [agent-2, agent-4]}
      - {value: "The cargo leaves the harbour by train.", prefer_hosts: [agent-2, agent-6]}
      - {value: "The crew paints the ship.", prefer_hosts: [agent-3, agent-5]}
      - {value: "The tide turns, and the pilot returns.", prefer_hosts: [agent-3, agent-6]}
      - {value: "The ship leaves the berth.", prefer_hosts: [agent-1, agent-2]}
      - {value: "The berth waits for the next ship.", prefer_hosts: [agent-2, agent-3]}

  - name: merge
    needs: [count]
    resources: {mem: 64MiB}
    command: |
      set -e
      cd "$WORK-$(id -u)"
      awk '{ total[$2] += $1 } END { for (word in total) print total[word], word }' part-* > totals
      LC_ALL=C sort -k1,1nr -k2,2 totals > sorted
      mv sorted result
      cat result
