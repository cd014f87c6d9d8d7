# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'restartd_restarts_total{name="looping",reason="failure"}', values: 0+1x10 10+0x20}
      - {series: 'restartd_restarts_total{name="once",reason="failure"}', values: 0 0 1+0x28}
      - {series: 'restartd_restarts_total{name="worker",reason="planned"}', values: 0+10x30}
      - {series: 'restartd_container_state{name="job",state="gave-up"}', values: 1+0x10 stale}
      - {series: 'restartd_container_state{name="once",state="running"}', values: 1+0x30}
      - {series: 'restartd_container_health{name="hung",health="unhealthy"}', values: 1+0x10 stale}
      - {series: 'restartd_container_health{name="once",health="healthy"}', values: 1+0x30}
      - {series: 'restartd_container_start_failing{name="broken"}', values: 1+0x10 stale}
      - {series: 'restartd_container_start_failing{name="hiccup"}', values: _x9 1 1 stale}
      - {series: 'restartd_containerd_connected{instance="cut"}', values: 0+0x10 1+0x20}
      - {series: 'restartd_containerd_connected{instance="blip"}', values: 1+0x8 0 0 1+0x20}
      - {series: 'restartd_build_info{job="a",instance="dead"}', values: 1 stale}
      - {series: 'up{job="a",instance="dead"}', values: 1 0+0x9 1+0x20}
      - {series: 'up{job="b",instance="another-program"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RestartdContainerCrashLooping",name="looping"}', value: 1}
          - {labels: '{alertname="RestartdContainerGaveUp",name="job"}', value: 1}
          - {labels: '{alertname="RestartdContainerUnhealthy",name="hung"}', value: 1}
          - {labels: '{alertname="RestartdContainerStartFailing",name="broken"}', value: 1}
          - {labels: '{alertname="RestartdCutOff",instance="cut"}', value: 1}
          - {labels: '{alertname="RestartdDown",instance="dead"}', value: 1}
      - expr: ALERTS
        eval_time: 25m
        exp_samples: []

  - interval: 1m
    input_series:
      # A loop under max-delay=5m is too slow to count as crash-looping.
      - {series: 'restartd_restarts_total{name="slow",reason="failure"}', values: 0+0x4 1+0x4 2+0x4 3+0x15}
      - {series: 'restartd_container_needs_attention{name="slow",reason="restarting"}', values: 1+0x10 stale}
      - {series: 'restartd_container_needs_attention{name="final",reason="final-code"}', values: _x9 1 1 stale}
      - {series: 'restartd_container_needs_attention{name="once",reason="restarting"}', values: _x8 1 1 1 stale}
      - {series: 'restartd_container_needs_attention{name="changing",reason="waiting"}', values: 1+0x7 stale}
      - {series: 'restartd_container_needs_attention{name="changing",reason="problem"}', values: _x8 1 1 1 stale}
      - {series: 'restartd_build_info{job="a",instance="deleted"}', values: 1 stale}
      - {series: 'up{job="a",instance="deleted"}', values: 1 stale}
      - {series: 'restartd_build_info{job="a",instance="upgraded",version="1"}', values: 1+0x7 stale}
      - {series: 'restartd_build_info{job="a",instance="upgraded",version="2"}', values: _x9 1+0x20}
      - {series: 'up{job="a",instance="upgraded"}', values: 1+0x7 stale 1+0x20}
    promql_expr_test:
      - expr: count by (alertname, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RestartdContainerNeedsAttention",name="slow"}', value: 1}
          - {labels: '{alertname="RestartdContainerNeedsAttention",name="changing"}', value: 1}
          - {labels: '{alertname="RestartdContainerGaveUp",name="final"}', value: 1}
          - {labels: '{alertname="RestartdDown",instance="deleted"}', value: 1}
