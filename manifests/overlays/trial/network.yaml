apiVersion: v1
kind: Service
metadata:
  name: object-store
spec:
  selector: {app.kubernetes.io/name: object-store}
  ports:
    - {name: s3, port: 8333, targetPort: s3}
---
# Beside S3, and on the same address, SeaweedFS opens a gRPC port that manages keys and asks for none.
# Only this policy closes it: on a cluster that does not enforce NetworkPolicy, any pod can reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: object-store
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: object-store}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        # Where Kubeflow Pipelines runs its pods: in a profile, or on a standalone server in `kubeflow`.
        - namespaceSelector: {matchLabels: {app.kubernetes.io/part-of: kubeflow-profile}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kubeflow}}
      ports:
        - {port: 8333, protocol: TCP}
