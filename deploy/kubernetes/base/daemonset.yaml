apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: restartd
  labels:
    app.kubernetes.io/name: restartd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: restartd
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0 # a node's old daemon ends before its new one starts
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: restartd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named restartd would set RESTARTD_* variables
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists # nerdctl's containers run whatever the node's taints
      terminationGracePeriodSeconds: 30 # a start that is under way gets up to 20 s
      containers:
        - name: restartd
          image: restartd
          imagePullPolicy: IfNotPresent
          args: [run]
          envFrom:
            - configMapRef:
                name: restartd
          env:
            - name: RESTARTD_LISTEN
              value: ":9479"
            - name: RESTARTD_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9479
          livenessProbe: # passes while containerd is away
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 48Mi
            limits: # none on CPU: throttling would delay restarts
              memory: 192Mi
          securityContext:
            runAsUser: 0 # containerd's socket belongs to root
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: containerd
              mountPath: /run/containerd
            - name: nerdctl
              mountPath: /var/lib/nerdctl
              mountPropagation: HostToContainer # to see the tmpfs of --ipc shareable
            - name: cni
              mountPath: /var/lib/cni
              readOnly: true
            - name: images-disk
              mountPath: /var/lib/containerd/io.containerd.runtime.v2.task
              readOnly: true
            - name: webhook
              mountPath: /etc/restartd
              readOnly: true
      volumes:
        # The directory, because containerd makes a new socket at each start.
        # Writable, for restartd.lock.
        - name: containerd
          hostPath:
            path: /run/containerd
            type: Directory
        # nerdctl's removal lock, which keeps `nerdctl rm -f` from racing a restart.
        - name: nerdctl
          hostPath:
            path: /var/lib/nerdctl
            type: DirectoryOrCreate
        # CNI's record of each container's address, which a restart keeps.
        - name: cni
          hostPath:
            path: /var/lib/cni
            type: DirectoryOrCreate
        # A nearly empty directory on the disk that holds the images, by which a new one is synced.
        - name: images-disk
          hostPath:
            path: /var/lib/containerd/io.containerd.runtime.v2.task
            type: DirectoryOrCreate
        - name: webhook
          secret:
            secretName: restartd-webhook
            optional: true
            defaultMode: 0400
