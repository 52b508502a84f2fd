---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capstan:plugin:etcdadm
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [etcdadmconfigs.bootstrap.cluster.x-k8s.io]
  verbs: [patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [etcdadmconfigs]
  verbs: [get, list, watch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [etcdadmconfigs/status]
  verbs: [patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [etcdadmconfigs/finalizers]
  verbs: [update]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machines]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [e949c6e2.cluster.x-k8s.io]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:plugin:etcdadm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:plugin:etcdadm
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capstan:plugin:rke2
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [rke2configs.bootstrap.cluster.x-k8s.io, rke2configtemplates.bootstrap.cluster.x-k8s.io]
  verbs: [patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [rke2configs]
  verbs: [get, list, watch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [rke2configs/status]
  verbs: [patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [rke2configs/finalizers]
  verbs: [update]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machinepools, machines]
  verbs: [get, list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [rke2controlplanes]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [rke2-bootstrap-manager-leader-election-capi]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:plugin:rke2
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:plugin:rke2
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
