apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restartd
resources:
  - namespace.yaml
  - daemonset.yaml
# Name your own registry and version here.
images:
  - name: restartd
    newName: localhost/restartd
    newTag: local
# Every flag of `restartd run` has a variable. A change here rolls the pods.
configMapGenerator:
  - name: restartd
    literals:
      - RESTARTD_LOG_FORMAT=json
      # A small container that supervises while the pod is away, as after a boot with no API server.
      - RESTARTD_STANDBY=true
