# Generated from deploy/prometheus/alerts.yaml by `make prometheusrule`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: restartd
  labels:
    app.kubernetes.io/name: restartd
spec:
  groups:
    - name: restartd
      rules:
        # Whatever makes restartd ps --check fail. The next four rules tell some of it sooner.
        - alert: RestartdContainerNeedsAttention
          expr: max without (reason) (restartd_container_needs_attention) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} on {{ $labels.instance }} needs attention"
            description: "restartd explain on that node says why."

        - alert: RestartdContainerCrashLooping
          expr: sum without (reason) (increase(restartd_restarts_total{reason!~"boot|planned|owner|user"}[10m])) >= 5
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} on {{ $labels.instance }} is crash-looping"
            description: "It has been restarted 5 times or more in 10 minutes. Run restartd explain on that node."

        - alert: RestartdContainerGaveUp
          expr: restartd_container_state{state="gave-up"} == 1 or restartd_container_needs_attention{reason="final-code"} == 1
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.name }} on {{ $labels.instance }} stays down"
            description: "It has used up its restarts, or failed with a code in no-restart-codes. Run restartd explain on that node, then restartd start."

        - alert: RestartdContainerUnhealthy
          expr: restartd_container_health{health=~"unhealthy|unknown"} == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.name }} on {{ $labels.instance }} is {{ $labels.health }}"
            description: "Its health check fails, or cannot be run. restartd explain on that node shows the check's output."

        - alert: RestartdContainerStartFailing
          expr: restartd_container_start_failing == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.name }} on {{ $labels.instance }} cannot be started"
            description: "restartd keeps trying. restartd explain on that node shows the error."

        - alert: RestartdCutOff
          expr: restartd_containerd_connected == 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "restartd on {{ $labels.instance }} cannot reach containerd"
            description: "Nothing is restarted meanwhile. Run restartd doctor on that node."

        # Any target that served restartd's metrics in the last day, whatever its job is called.
        # A pod that was deleted is no target, and has no up that could be 0.
        - alert: RestartdDown
          expr: max by (job, instance) (last_over_time(restartd_build_info[1d])) unless on (job, instance) up == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "restartd on {{ $labels.instance }} does not answer"
            description: "Unless a standby has taken over, its containers are not restarted while it is down."
