# A JSON patch, so that `kubectl patch` can apply it to any variant of the
# DaemonSet and keep its image, socket and settings.

# Applied twice, it would copy the idle container below. This test refuses that.
- {op: test, path: /spec/template/spec/containers/0/name, value: restartd}

# The daemon's container becomes an init container that releases. A pod that is
# ready has therefore released its node.
- {op: remove, path: /spec/template/spec/containers/0/livenessProbe}
- {op: remove, path: /spec/template/spec/containers/0/readinessProbe}
- {op: remove, path: /spec/template/spec/containers/0/ports}
- {op: copy, from: /spec/template/spec/containers, path: /spec/template/spec/initContainers}
- {op: replace, path: /spec/template/spec/initContainers/0/name, value: release}
# The empty namespace means all, whatever the settings say.
- {op: replace, path: /spec/template/spec/initContainers/0/args, value: [release, --namespace=]}

# A DaemonSet's pod may not end, and the image has no `sleep`. With no mounts,
# the daemon only waits for a socket that never comes.
- {op: replace, path: /spec/template/spec/containers/0/name, value: idle}
- {op: remove, path: /spec/template/spec/containers/0/volumeMounts}
- {op: remove, path: /spec/template/spec/containers/0/envFrom}
- {op: remove, path: /spec/template/spec/containers/0/env}

# Nodes that are offline must not hold up the others.
- {op: replace, path: /spec/updateStrategy/rollingUpdate/maxUnavailable, value: 100%}
