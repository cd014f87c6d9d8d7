# For the Prometheus Operator. It leaves the DaemonSet out, so that it can be
# applied on top of the base and of the k3s overlay alike.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restartd
resources:
  - podmonitor.yaml
  - prometheusrule.yaml
