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
  name: capstan:plugin:kubekey
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [kkclusters.infrastructure.cluster.x-k8s.io, kkclustertemplates.infrastructure.cluster.x-k8s.io, kkinstances.infrastructure.cluster.x-k8s.io, kkmachines.infrastructure.cluster.x-k8s.io, kkmachinetemplates.infrastructure.cluster.x-k8s.io]
  verbs: [patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machinedeployments, machines, machinesets]
  verbs: [get, list, watch, patch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get, list, watch, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [controller-leader-election-capkk]
  verbs: [get, list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [kkinstances]
  verbs: [get, list, watch, create, delete, patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [kkclusters, kkmachines]
  verbs: [get, list, watch, patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [kkclusters/status, kkinstances/status, kkmachines/status]
  verbs: [patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [kkclusters/finalizers, kkinstances/finalizers, kkmachines/finalizers]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:plugin:kubekey
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:plugin:kubekey
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capstan:plugin:lxc
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [lxcclusters.infrastructure.cluster.x-k8s.io, lxcclustertemplates.infrastructure.cluster.x-k8s.io, lxcmachines.infrastructure.cluster.x-k8s.io, lxcmachinetemplates.infrastructure.cluster.x-k8s.io]
  verbs: [patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machines]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [controller-leader-election-capl, controller-leader-election-capn]
  verbs: [get, list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [lxcclusters, lxcmachines]
  verbs: [get, list, watch, patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [lxcclusters/status, lxcmachines/status]
  verbs: [patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [lxcclusters/finalizers, lxcmachines/finalizers]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:plugin:lxc
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:plugin:lxc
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capstan:plugin:talos
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [taloscontrolplanes.controlplane.cluster.x-k8s.io]
  verbs: [patch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [talosconfigs]
  verbs: [get, list, watch, create, delete, patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [get, list, watch, create, delete, patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines/status]
  verbs: [patch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [taloscontrolplanes]
  verbs: [get, list, watch, patch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [taloscontrolplanes/status]
  verbs: [patch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [taloscontrolplanes/finalizers]
  verbs: [update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [controller-leader-election-cacppt]
  verbs: [get, list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get, list, watch, create, delete, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capstan:plugin:talos
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capstan:plugin:talos
subjects:
- kind: ServiceAccount
  name: capstan
  namespace: capstan-system
