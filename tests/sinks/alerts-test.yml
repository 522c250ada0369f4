# For `promtool test rules`: every alert fires for the degraded host, and none for the healthy host.
rule_files: [../../etc/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'probed_runq_wait_seconds_bucket{instance="degraded", le="0.015625"}', values: 0+90x30 }
      - { series: 'probed_runq_wait_seconds_bucket{instance="degraded", le="0.03125"}', values: 0+100x30 }
      - { series: 'probed_runq_wait_seconds_bucket{instance="degraded", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_runq_wait_seconds_bucket{instance="healthy", le="0.015625"}', values: 0+100x30 }
      - { series: 'probed_runq_wait_seconds_bucket{instance="healthy", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_block_latency_seconds_bucket{instance="degraded", device="sda", le="0.5"}', values: 0+100x30 }
      - { series: 'probed_block_latency_seconds_bucket{instance="degraded", device="sda", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_block_latency_seconds_bucket{instance="healthy", device="sda", le="0.125"}', values: 0+100x30 }
      - { series: 'probed_block_latency_seconds_bucket{instance="healthy", device="sda", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_block_errors_total{instance="degraded", device="sda"}', values: 0+1x30 }
      - { series: 'probed_block_errors_total{instance="healthy", device="sda"}', values: 3+0x30 }
      - { series: 'probed_block_errors_total{instance="healthy", device="sda", op="passthrough"}', values: 0+1x30 }
      - { series: 'probed_block_errors_total{instance="degraded", device="sdb"}', values: _x20 5+0x10 }
      - { series: 'probed_memory_stall_seconds_sum{instance="degraded", kind="compaction"}', values: 0+12x30 }
      - { series: 'probed_memory_stall_seconds_sum{instance="healthy", kind="compaction"}', values: 0+1x30 }
      - { series: 'probed_tcp_listen_overflows_total{instance="degraded", listener="443"}', values: 0+1x30 }
      - { series: 'probed_tcp_listen_overflows_total{instance="healthy", listener="443"}', values: 3+0x30 }
      - { series: 'probed_tcp_connect_failures_total{instance="degraded", peer="192.0.2.1:5432"}', values: 0+120x30 }
      - { series: 'probed_tcp_connect_failures_total{instance="healthy", peer="192.0.2.1:5432"}', values: 0+6x30 }
      - { series: 'probed_request_latency_seconds_bucket{instance="degraded", listener="443", le="2"}', values: 0+100x30 }
      - { series: 'probed_request_latency_seconds_bucket{instance="degraded", listener="443", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_request_latency_seconds_bucket{instance="healthy", listener="443", le="0.5"}', values: 0+100x30 }
      - { series: 'probed_request_latency_seconds_bucket{instance="healthy", listener="443", le="+Inf"}', values: 0+100x30 }
      - { series: 'probed_lost_total{instance="degraded", source="runq", reason="full"}', values: 0+1x30 }
      - { series: 'probed_sink_errors_total{instance="degraded", sink="csv"}', values: 0+6x30 }
      - { series: 'probed_sink_errors_total{instance="healthy", sink="csv"}', values: 6+0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{instance="degraded"}', value: 10 }
