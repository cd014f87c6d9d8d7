apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: restartd
  namespace: restartd
spec:
  template:
    spec:
      containers:
        - name: restartd
          env:
            - name: RESTARTD_STANDBY_MOUNTS # the standby is made with the host's paths
              value: /run/k3s/containerd:/run/containerd
          volumeMounts:
            - name: runc
              mountPath: /run/containerd/runc
            - name: shims
              mountPath: /run/containerd/s
      volumes:
        - name: containerd
          hostPath:
            path: /run/k3s/containerd
        # runc's state, which k3s does not move.
        - name: runc
          hostPath:
            path: /run/containerd/runc
            type: DirectoryOrCreate
        # The shims' sockets, for exit codes while containerd is down.
        - name: shims
          hostPath:
            path: /run/containerd/s
            type: DirectoryOrCreate
