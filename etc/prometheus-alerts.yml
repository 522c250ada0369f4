# Example rules for Prometheus's rule_files. Set the thresholds to suit your services.
# Each quantile is taken from native histograms, or from classic ones where those are stored.
groups:
  - name: probed
    rules:
      - alert: RunQueueWaitHigh
        expr: >
          (histogram_quantile(0.99, sum by (instance) (rate(probed_runq_wait_seconds[5m])))
          or histogram_quantile(0.99, sum by (instance, le) (rate(probed_runq_wait_seconds_bucket[5m]))))
          > 0.02
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Tasks on {{ $labels.instance }} wait over 20 ms for a CPU (p99)"

      - alert: RequestsSlow
        expr: >
          (histogram_quantile(0.99, sum by (instance, listener) (rate(probed_request_latency_seconds[5m])))
          or histogram_quantile(0.99, sum by (instance, listener, le) (rate(probed_request_latency_seconds_bucket[5m]))))
          > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests to {{ $labels.listener }} on {{ $labels.instance }} take over 1 s (p99)"

      - alert: DiskSlow
        expr: >
          (histogram_quantile(0.99, sum by (instance, device) (rate(probed_block_latency_seconds[5m])))
          or histogram_quantile(0.99, sum by (instance, device, le) (rate(probed_block_latency_seconds_bucket[5m]))))
          > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} takes over 250 ms (p99)"

      - alert: DiskErrors
        # The second term covers a series that was already above 0 when it was first scraped.
        expr: >
          sum by (instance, device) (increase(probed_block_errors_total{op!="passthrough"}[15m]) > 0
          or (probed_block_errors_total{op!="passthrough"} > 0 unless probed_block_errors_total offset 15m))
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} fails requests"

      - alert: MemoryStallsHigh
        expr: >
          (histogram_sum(sum by (instance, kind) (rate(probed_memory_stall_seconds[5m])))
          or sum by (instance, kind) (rate(probed_memory_stall_seconds_sum[5m])))
          > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Tasks on {{ $labels.instance }} lose over 100 ms a second to {{ $labels.kind }}"

      - alert: ListenQueueOverflowing
        expr: sum by (instance, listener) (rate(probed_tcp_listen_overflows_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Port {{ $labels.listener }} on {{ $labels.instance }} drops new connections"

      - alert: ConnectsFailing
        expr: sum by (instance, peer) (rate(probed_tcp_connect_failures_total[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} fails to connect to {{ $labels.peer }}"

      - alert: ProbedLosingData
        expr: sum by (instance, source, reason) (rate(probed_lost_total[5m])) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} loses data: {{ $labels.reason }}"

      - alert: ProbedSinkFailing
        expr: sum by (instance, sink) (rate(probed_sink_errors_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The sink {{ $labels.sink }} on {{ $labels.instance }} cannot deliver"
