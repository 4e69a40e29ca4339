# What a multi-user server checks for `packtrain submit` and `packtrain schedule`. It is bound to nobody:
#   kubectl create rolebinding packtrain-submitter --namespace NAMESPACE --role packtrain-submitter --user USER
# A pipeline can mount any Secret in its namespace, so bind only those who may know the store's key.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: packtrain-submitter
rules:
  # The server checks a version as its pipeline.
  - apiGroups: [pipelines.kubeflow.org]
    resources: [pipelines, experiments, runs]
    verbs: [create, get, list]
  # `--wait` ends a run that can never start, and the UI has a button for each.
  - apiGroups: [pipelines.kubeflow.org]
    resources: [runs]
    verbs: [terminate, retry]
  # Recurring runs.
  - apiGroups: [pipelines.kubeflow.org]
    resources: [jobs]
    verbs: [create, get, list, enable, disable, delete]
  # Newer servers ask this of a run that names an account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [packtrain]
    verbs: [use]
