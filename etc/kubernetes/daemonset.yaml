apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cpcd
  labels:
    app.kubernetes.io/name: cpcd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cpcd
  updateStrategy:
    rollingUpdate:
      # A node has one socket, so the old pod must go before the new one starts.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cpcd
    spec:
      # The daemon learns from /proc who a client is, and whose a task is.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile:
          type: RuntimeDefault
        # Under SELinux, a container's own type may not use the node's socket directory or look at other containers.
        seLinuxOptions:
          type: spc_t
      containers:
        - name: daemon
          image: cpcd
          command: [cpcd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                # perf_event_open and BPF. Where kernel.perf_event_paranoid is 2 or less, put PERFMON and BPF in its place.
                - SYS_ADMIN
                # The namespaces of clients and their tasks.
                - SYS_PTRACE
                # Opening a cgroup by its id, and the /proc of other users' tasks.
                - DAC_READ_SEARCH
                # The kernel's rings of records, beyond the limit on locked memory.
                - IPC_LOCK
            # The runtime's profile hides the namespaces of every process that has another profile, or none.
            appArmorProfile:
              type: Unconfined
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 512Mi}
          livenessProbe:
            exec:
              command: [cpcctl, status]
            timeoutSeconds: 10
            periodSeconds: 30
          volumeMounts:
            - {name: config, mountPath: /etc/cpcd, readOnly: true}
            - {name: socket, mountPath: /run/cpcd}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
        - name: exporter
          image: cpcd
          command: [cpcd-exporter]
          ports:
            - {name: metrics, containerPort: 19109}
          securityContext:
            runAsNonRoot: true
            runAsUser: 19109
            # The group cpcd of the image.
            runAsGroup: 19109
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          # It fails while the daemon does not answer.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            periodSeconds: 30
          volumeMounts:
            - {name: config, mountPath: /etc/cpcd, readOnly: true}
            - {name: socket, mountPath: /run/cpcd, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap: {name: cpcd}
        - name: socket
          hostPath: {path: /run/cpcd, type: DirectoryOrCreate}
        # A pod has its own cgroup namespace, in which it would see only itself.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
