apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: {{Name}}Cluster, name: demo}
# Cluster API writes this status, and the owners below.
status:
  initialization: {infrastructureProvisioned: true}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: {{Name}}Cluster
metadata:
  name: demo
  labels: {cluster.x-k8s.io/cluster-name: demo}
  ownerReferences:
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: demo}
spec:
  controlPlaneEndpoint: {host: api.demo.example, port: 6443}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: demo-0
spec:
  clusterName: demo
  bootstrap: {dataSecretName: demo-0}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: {{Name}}Machine, name: demo-0}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: {{Name}}Machine
metadata:
  name: demo-0
  labels: {cluster.x-k8s.io/cluster-name: demo}
  ownerReferences:
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, name: demo-0}
spec:
  image: debian-12
