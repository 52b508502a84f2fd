apiVersion: capstan.dev/v1alpha1
kind: ClusterPlugin
metadata: {name: scripted}
spec:
  grants:
    kubernetes: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    otherNamespaces: [{namespaces: [shared], apiGroups: [""], resources: [secrets], verbs: [get]}]
    clusterScoped: [{apiGroups: [""], resources: [namespaces], verbs: [get]}]
    workload: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
    network: [{hosts: [127.0.0.1, 192.0.2.0/24, example.com, "*.example.com"], ports: [18443]}]
  limits:
    cpuTime: 10s
    wallTime: 2m
    memory: 64Mi
    tableElements: 10000
    hostCalls: 100
    readSize: 1Mi
    planWrites: 20
    planSize: 1Mi
    logSize: 8Ki
    concurrentPasses: 2
    deletions: 5
    deletionWindow: 1m
    fileSize: 1Mi
    compileTime: 10m
    compileMemory: 1Gi
  settings: {greeting: hello}
  rollout:
    mode: canary
    canary: {selector: {matchLabels: {tier: test}}}
    promote: sha256:4babf9230b70ecc9aa72d67e1bdbf6afe579c6b7cfdce5fc4457fd269b32149e
    armedFor: 1h
    attempt: 1
  suspend: false
  release: false
