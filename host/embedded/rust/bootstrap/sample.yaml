apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  controlPlaneEndpoint: {host: api.demo.example, port: 6443}
# Cluster API writes this status, and the owner below.
status:
  initialization: {infrastructureProvisioned: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: demo-0
spec:
  clusterName: demo
  bootstrap:
    configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: {{Name}}Config, name: demo-0}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha1
kind: {{Name}}Config
metadata:
  name: demo-0
  labels: {cluster.x-k8s.io/cluster-name: demo}
  ownerReferences:
  - {apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, name: demo-0}
spec:
  commands:
  - echo hello
