apiVersion: v1
kind: Namespace
metadata:
  name: cpcd
  labels:
    # No lower level admits hostPID or hostPath.
    pod-security.kubernetes.io/enforce: privileged
