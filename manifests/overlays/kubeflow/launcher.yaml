# KFP's driver and launcher run under the steps' account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: packtrain-launcher
rules:
  # They do without this ConfigMap if it is absent, but fail if they may not ask for it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  # The key to KFP's own artifact store. If kfp-launcher's `providers` name other Secrets, add them.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
  # A step's pod gives its run the retries, the exit handler and the deadline that a package cannot ask for.
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: packtrain-launcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: packtrain-launcher}
subjects:
  - {kind: ServiceAccount, name: packtrain}
