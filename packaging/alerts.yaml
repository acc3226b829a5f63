# Prometheus alert rules for vtmq. List this file under rule_files, and name the scrape job vtmq.
groups:
  - name: vtmq
    rules:
      - alert: VtmqDown
        expr: up{job="vtmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: VtmqStoreFull
        expr: vtmq_store_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses messages because its store is full. 'vtmq clients' and 'vtmq rules' show the queues."

      - alert: VtmqNoLeader
        expr: vtmq_cluster_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a leader, so it serves no clients."

      - alert: VtmqNodeDown
        expr: max by (job) (vtmq_cluster_nodes{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node of the cluster is down. 'vtmq cluster' names it."

      # The other reasons are ordinary, such as a message that nobody has subscribed to.
      - alert: VtmqLosingMessages
        expr: increase(vtmq_drops_total{reason=~"queue_full|store_full|slow_consumer|too_large|damaged|map_failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped messages as {{ $labels.reason }}. 'vtmq drops' says whose."

      - alert: VtmqMessagesSetAside
        expr: vtmq_rule_set_aside_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.name }} has set messages aside. 'vtmq aside' says why."

      - alert: VtmqBacklogGrowing
        expr: vtmq_longest_queue_messages > 10000 and deriv(vtmq_longest_queue_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A queue on {{ $labels.instance }} is long and still grows. 'vtmq clients' and 'vtmq rules' show which."

      - alert: VtmqSlowCommits
        expr: histogram_quantile(0.99, rate(vtmq_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} are slow, and acknowledgements wait for them. Check its disk."
