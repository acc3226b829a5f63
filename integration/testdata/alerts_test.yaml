# For 'promtool test rules'. In each case one broker is in trouble, and the other only looks so.
rule_files: [../../packaging/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="vtmq", instance="down"}', values: 1 0x30}
      - {series: 'up{job="vtmq", instance="restarted"}', values: 1 0 1x30}
      - {series: 'vtmq_drops_total{instance="losing", reason="queue_full"}', values: 0+1x30}
      - {series: 'vtmq_drops_total{instance="unheard", reason="no_subscriber"}', values: 0+1x30}
      - {series: 'vtmq_longest_queue_messages{instance="growing"}', values: 20000+100x30}
      - {series: 'vtmq_longest_queue_messages{instance="draining"}', values: 90000-100x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="VtmqDown", instance="down"}', value: 1}
          - {labels: '{alertname="VtmqLosingMessages", instance="losing"}', value: 1}
          - {labels: '{alertname="VtmqBacklogGrowing", instance="growing"}', value: 1}
