apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: restartd
  labels:
    app.kubernetes.io/name: restartd
spec:
  jobLabel: app.kubernetes.io/name # job="restartd"
  selector:
    matchLabels:
      app.kubernetes.io/name: restartd
  podMetricsEndpoints:
    - port: metrics
      # Keeps restartd's `namespace`, which is containerd's, from being replaced by the pod's.
      honorLabels: true
      relabelings:
        # Alerts then name the node, and last through a replacement of the pod.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        - action: labeldrop
          regex: pod
