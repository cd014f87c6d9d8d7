# For kubelet's manifest directory. It returns after a reboot while the API server
# is out of reach, so it keeps no standby. base/daemonset.yaml gives the reasons
# for the settings that the two share.
apiVersion: v1
kind: Pod
metadata:
  name: restartd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: restartd
spec:
  hostNetwork: true # most pod networks need the API server to come up
  automountServiceAccountToken: false
  enableServiceLinks: false
  priorityClassName: system-node-critical
  priority: 2000001000 # that class's value, which kubelet cannot look up
  tolerations:
    - operator: Exists
  terminationGracePeriodSeconds: 30
  containers:
    - name: restartd
      image: localhost/restartd:local
      imagePullPolicy: IfNotPresent
      args: [run]
      env:
        - name: RESTARTD_LISTEN
          value: 127.0.0.1:9479
        - name: RESTARTD_LOG_FORMAT
          value: json
      # No liveness probe: another program on the host's port would get the pod killed.
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 9479, path: /readyz}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: 20m, memory: 48Mi}
        limits: {memory: 192Mi}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        privileged: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: containerd, mountPath: /run/containerd}
        - {name: nerdctl, mountPath: /var/lib/nerdctl, mountPropagation: HostToContainer}
        - {name: cni, mountPath: /var/lib/cni, readOnly: true}
        - {name: images-disk, mountPath: /var/lib/containerd/io.containerd.runtime.v2.task, readOnly: true}
  volumes:
    - name: containerd
      hostPath: {path: /run/containerd, type: Directory} # k3s: /run/k3s/containerd
    - name: nerdctl
      hostPath: {path: /var/lib/nerdctl, type: DirectoryOrCreate}
    - name: cni
      hostPath: {path: /var/lib/cni, type: DirectoryOrCreate}
    - name: images-disk
      hostPath: {path: /var/lib/containerd/io.containerd.runtime.v2.task, type: DirectoryOrCreate}
