# Its token is for Argo's executor, which shares the steps' pods, and for their Jobs to be made.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: packtrain
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: packtrain-executor
rules:
  # How the executor hands a step's outputs to the controller.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: packtrain-executor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: packtrain-executor}
subjects:
  # With no namespace, it is the account beside this binding.
  - {kind: ServiceAccount, name: packtrain}
