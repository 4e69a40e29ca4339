# To submit and schedule runs, and to watch, stop, retry and read the logs of them. It is bound to nobody:
#   kubectl create rolebinding packtrain-submitter --namespace packtrain --role packtrain-submitter --user USER
# A workflow can mount any Secret in its namespace, so bind only those who may know the store's key.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: packtrain-submitter
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [create, get, list, watch, patch, update]
  - apiGroups: [argoproj.io]
    resources: [workflowtemplates]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get, list, watch]
  # `argo retry` deletes those of the steps that failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [argoproj.io]
    resources: [cronworkflows]
    verbs: [create, get, patch, update, delete]
