# For the Prometheus Operator. Add whatever labels your Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cpcd
  namespace: cpcd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cpcd
  # The alerts know the job as "cpcd".
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # A node keeps its series when its pod is replaced.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        # These would name the exporter's pod, on series that are about other pods.
        - action: labeldrop
          regex: namespace|pod|container
