apiVersion: v1
kind: Namespace
metadata:
  name: restartd
  labels:
    # The pod is not privileged, but no stricter level allows hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
