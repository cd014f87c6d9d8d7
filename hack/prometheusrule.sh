#!/bin/sh
# Prints the alert rules as a PrometheusRule.
set -eu

cat <<END
# Generated from deploy/prometheus/alerts.yaml by \`make prometheusrule\`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: restartd
  labels:
    app.kubernetes.io/name: restartd
spec:
END
sed -n '/^groups:/,$ { s/^./  &/; p; }' "$(dirname "$0")/../deploy/prometheus/alerts.yaml"
