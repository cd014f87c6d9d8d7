# For nodes where nerdctl uses k3s's own containerd.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: socket-directory.yaml
