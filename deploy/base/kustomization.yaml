apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Plain resources only: `cargo xtask dist` joins them for clusterctl.
resources:
- namespace.yaml
- account.yaml
- plugin-roles.yaml
- plugin-files.yaml
- deployment.yaml
