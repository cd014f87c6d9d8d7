# Replaces the daemon on every node with one run of `restartd release`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: patch.yaml
    target:
      kind: DaemonSet
      name: restartd
