# kubectl apply --kustomize etc/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cpcd
resources:
  - namespace.yaml
  - daemonset.yaml
# A change to either file replaces the pods, one node at a time.
configMapGenerator:
  - name: cpcd
    files:
      - cpcd.conf
      - exporter.conf
images:
  - name: cpcd
    # Where you have pushed the image.
    newName: cpcd
    newTag: 0.2.0
