apiVersion: v1
kind: ServiceAccount
metadata:
  name: capstan
  namespace: capstan-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capstan:leader-election
  namespace: capstan-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [capstan]
  verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capstan:leader-election
  namespace: capstan-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capstan:leader-election
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
