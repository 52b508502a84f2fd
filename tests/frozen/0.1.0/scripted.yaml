apiVersion: capstan.dev/v1alpha1
kind: ClusterPlugin
metadata: {name: scripted}
spec:
  grants:
    kubernetes: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    otherNamespaces: [{namespaces: [shared], apiGroups: [""], resources: [secrets], verbs: [get]}]
    clusterScoped: [{apiGroups: [""], resources: [namespaces], verbs: [get]}]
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
    promote: sha256:51b5e238438933528f955d5816220d06d4f2eee1506d5b3f0c729deef4279fb7
    armedFor: 1h
    attempt: 1
  suspend: false
