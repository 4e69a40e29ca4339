# Each step's pod has a Job do the work.
#
# Whoever may create a Job may run any pod that the namespace admits, with any of its Secrets and service accounts.
# The workers, which read the data and run reward functions, get no API token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: packtrain-jobs
rules:
  # `list` is for the exit handler, which deletes what its run has left.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  # The Job owns its Service, so the garbage collector deletes that.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  # The step's own pod, for its image and its owner, and the Job's.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only an event says that a quota or a policy refuses the Job's pods.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To tell a pod's preemption from the end of its run, and a run that was cancelled from one that failed.
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: packtrain-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: packtrain-jobs}
subjects:
  - {kind: ServiceAccount, name: packtrain}
