# A tenant's plugin also needs the host to watch its kinds: see `capstan rbac --cache-only`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capstan:tenancy
rules:
- apiGroups: [capstan.dev]
  resources: [clusterplugins, plugins, pluginpolicies]
  verbs: [get, list, watch]
- apiGroups: [capstan.dev]
  resources: [clusterplugins/status, plugins/status]
  verbs: [patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [capstan-plugin]
  verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:tenancy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:tenancy
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
