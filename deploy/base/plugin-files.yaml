# Each plugin's grants, limits and settings. An edit reaches the running Pods, with no restart.
# LXD servers, SSH and Talos machines and workload clusters are out of reach until they are granted:
#
#   spec:
#     grants:
#       network: [{hosts: [10.20.0.0/16], ports: [6443, 50000]}]
apiVersion: v1
kind: ConfigMap
metadata:
  name: capstan-plugins
  namespace: capstan-system
data:
  etcdadm.yaml: |
    apiVersion: capstan.dev/v1alpha1
    kind: ClusterPlugin
    spec: {}
  kubekey.yaml: |
    apiVersion: capstan.dev/v1alpha1
    kind: ClusterPlugin
    spec: {}
  lxc.yaml: |
    apiVersion: capstan.dev/v1alpha1
    kind: ClusterPlugin
    spec: {}
  rke2.yaml: |
    apiVersion: capstan.dev/v1alpha1
    kind: ClusterPlugin
    spec: {}
  talos.yaml: |
    apiVersion: capstan.dev/v1alpha1
    kind: ClusterPlugin
    spec: {}
