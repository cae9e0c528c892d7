# A pod that counts itself, under the strictest Pod Security level. That level forbids hostPath in a pod, so an
# administrator lends the socket's directory as a volume: one for each namespace that may count.
apiVersion: v1
kind: Namespace
metadata:
  name: cpcd-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: cpcd-example
spec:
  hostPath: {path: /run/cpcd, type: Directory}
  claimRef: {namespace: cpcd-example, name: cpcd}
  accessModes: [ReadOnlyMany]
  capacity: {storage: 1Ki}
  persistentVolumeReclaimPolicy: Retain
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cpcd
  namespace: cpcd-example
spec:
  volumeName: cpcd-example
  storageClassName: ""
  accessModes: [ReadOnlyMany]
  resources:
    requests: {storage: 1Ki}
---
apiVersion: v1
kind: Pod
metadata:
  name: count-myself
  namespace: cpcd-example
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: count
      # Any image that has cpcctl or libcpcd.
      image: cpcd:0.2.0
      command: [cpcctl, stat, --, sha256sum, /usr/bin/cpcd]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - {name: cpcd, mountPath: /run/cpcd, readOnly: true}
  volumes:
    - name: cpcd
      persistentVolumeClaim: {claimName: cpcd, readOnly: true}
