apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- crds.yaml
- role.yaml
patches:
- target: {kind: Deployment, name: capstan}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tenants}
    # A tenant's compile must meet limits.compileMemory, 2Gi by default, before the Pod meets this.
    - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 4Gi}
