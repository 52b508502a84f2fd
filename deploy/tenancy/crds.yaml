---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: clusterplugins.capstan.dev
spec:
  group: capstan.dev
  names:
    categories:
    - capstan
    kind: ClusterPlugin
    plural: clusterplugins
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.candidate.version
      name: Candidate
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The operator's plugin, for all namespaces.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            properties:
              grants:
                description: A ceiling on what the plugin asks for.
                properties:
                  clusterScoped:
                    description: Access to cluster-scoped kinds.
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                  kubernetes:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                  network:
                    items:
                      properties:
                        hosts:
                          items:
                            type: string
                          type: array
                        ports:
                          items:
                            maximum: 65535
                            minimum: 1
                            type: integer
                          type: array
                      required:
                      - hosts
                      type: object
                    type: array
                  otherNamespaces:
                    description: Access outside the namespace of a pass's object.
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        namespaces:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - namespaces
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                  workload:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                type: object
              limits:
                description: Bounds on each pass, and on loading.
                properties:
                  compileMemory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  compileTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  concurrentPasses:
                    minimum: 1
                    type: integer
                  cpuTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletionWindow:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletions:
                    minimum: 0
                    type: integer
                  fileSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  hostCalls:
                    minimum: 0
                    type: integer
                  logSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  memory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planWrites:
                    minimum: 0
                    type: integer
                  readSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  tableElements:
                    minimum: 0
                    type: integer
                  wallTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              release:
                description: Hands its objects back to the controller that it replaced.
                type: boolean
              rollout:
                description: How a new version takes over.
                properties:
                  armedFor:
                    description: How long a new version can still be rolled back.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  attempt:
                    description: Change it to try rejected versions again.
                    minimum: 0
                    type: integer
                  canary:
                    properties:
                      percent:
                        maximum: 100
                        minimum: 0
                        type: integer
                      selector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                    type: object
                  mode:
                    enum:
                    - auto
                    - shadow
                    - canary
                    - immediate
                    type: string
                  promote:
                    description: The value of status.candidate.promote, to let that candidate go on.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                type: object
              settings:
                description: Handed to the plugin.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: Where the code is.
                properties:
                  ca:
                    description: PEM certificates to trust beside the system's.
                    type: string
                  configMap:
                    description: A key of its binaryData, which may be gzipped.
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                    required:
                    - name
                    - key
                    - namespace
                    type: object
                  https:
                    properties:
                      sha256:
                        pattern: ^[0-9a-fA-F]{64}$
                        type: string
                      url:
                        pattern: ^https://
                        type: string
                    required:
                    - url
                    - sha256
                    type: object
                  oci:
                    properties:
                      plainHttp:
                        type: boolean
                      pullSecret:
                        description: A Secret with a .dockerconfigjson.
                        properties:
                          name:
                            type: string
                          namespace:
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      reference:
                        description: By tag, which is looked up every five minutes, or by digest.
                        type: string
                    required:
                    - reference
                    type: object
                  signature:
                    description: What cosign sign-blob made of the file, for https and configMap.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of oci, https and configMap
                  rule: "[has(self.oci), has(self.https), has(self.configMap)].filter(is, is).size() == 1"
              suspend:
                description: Stops its writes and outside calls.
                type: boolean
            required:
            - source
            type: object
          status:
            properties:
              candidate:
                properties:
                  digest:
                    type: string
                  promote:
                    type: string
                  version:
                    type: string
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              digest:
                description: The code that has the objects.
                type: string
              lastGoodDigest:
                description: The code that a rollback returns to.
                type: string
              notGranted:
                description: What it asks for and does not get.
                items:
                  type: string
                type: array
              observedGeneration:
                minimum: 0
                type: integer
              policy:
                description: The PluginPolicy that applies.
                type: string
              rejected:
                items:
                  properties:
                    digest:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              saved:
                description: What a new host needs to go on. It is not for editing.
                type: string
              shadow:
                properties:
                  different:
                    minimum: 0
                    type: integer
                  equal:
                    minimum: 0
                    type: integer
                  failed:
                    minimum: 0
                    type: integer
                  inconclusive:
                    minimum: 0
                    type: integer
                type: object
              state:
                description: stopped, serving, shadow, held, canary, armed or suspended.
                type: string
              version:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: plugins.capstan.dev
spec:
  group: capstan.dev
  names:
    categories:
    - capstan
    kind: Plugin
    plural: plugins
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.candidate.version
      name: Candidate
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A tenant's plugin, for its own namespace.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            properties:
              grants:
                description: A ceiling on what the plugin asks for.
                properties:
                  kubernetes:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                  network:
                    items:
                      properties:
                        hosts:
                          items:
                            type: string
                          type: array
                        ports:
                          items:
                            maximum: 65535
                            minimum: 1
                            type: integer
                          type: array
                      required:
                      - hosts
                      type: object
                    type: array
                  workload:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                type: object
              limits:
                description: Bounds on each pass, and on loading.
                properties:
                  compileMemory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  compileTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  concurrentPasses:
                    minimum: 1
                    type: integer
                  cpuTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletionWindow:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletions:
                    minimum: 0
                    type: integer
                  fileSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  hostCalls:
                    minimum: 0
                    type: integer
                  logSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  memory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planWrites:
                    minimum: 0
                    type: integer
                  readSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  tableElements:
                    minimum: 0
                    type: integer
                  wallTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              release:
                description: Hands its objects back to the controller that it replaced.
                type: boolean
              rollout:
                description: How a new version takes over.
                properties:
                  armedFor:
                    description: How long a new version can still be rolled back.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  attempt:
                    description: Change it to try rejected versions again.
                    minimum: 0
                    type: integer
                  canary:
                    properties:
                      percent:
                        maximum: 100
                        minimum: 0
                        type: integer
                      selector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                    type: object
                  mode:
                    enum:
                    - auto
                    - shadow
                    - canary
                    - immediate
                    type: string
                  promote:
                    description: The value of status.candidate.promote, to let that candidate go on.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                type: object
              settings:
                description: Handed to the plugin.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: Where the code is.
                properties:
                  ca:
                    description: PEM certificates to trust beside the system's.
                    type: string
                  configMap:
                    description: A key of its binaryData, which may be gzipped.
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  https:
                    properties:
                      sha256:
                        pattern: ^[0-9a-fA-F]{64}$
                        type: string
                      url:
                        pattern: ^https://
                        type: string
                    required:
                    - url
                    - sha256
                    type: object
                  oci:
                    properties:
                      plainHttp:
                        type: boolean
                      pullSecret:
                        description: A Secret with a .dockerconfigjson.
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      reference:
                        description: By tag, which is looked up every five minutes, or by digest.
                        type: string
                    required:
                    - reference
                    type: object
                  signature:
                    description: What cosign sign-blob made of the file, for https and configMap.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of oci, https and configMap
                  rule: "[has(self.oci), has(self.https), has(self.configMap)].filter(is, is).size() == 1"
              suspend:
                description: Stops its writes and outside calls.
                type: boolean
            required:
            - source
            type: object
          status:
            properties:
              candidate:
                properties:
                  digest:
                    type: string
                  promote:
                    type: string
                  version:
                    type: string
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      minimum: 0
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              digest:
                description: The code that has the objects.
                type: string
              lastGoodDigest:
                description: The code that a rollback returns to.
                type: string
              notGranted:
                description: What it asks for and does not get.
                items:
                  type: string
                type: array
              observedGeneration:
                minimum: 0
                type: integer
              policy:
                description: The PluginPolicy that applies.
                type: string
              rejected:
                items:
                  properties:
                    digest:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              saved:
                description: What a new host needs to go on. It is not for editing.
                type: string
              shadow:
                properties:
                  different:
                    minimum: 0
                    type: integer
                  equal:
                    minimum: 0
                    type: integer
                  failed:
                    minimum: 0
                    type: integer
                  inconclusive:
                    minimum: 0
                    type: integer
                type: object
              state:
                description: stopped, serving, shadow, held, canary, armed or suspended.
                type: string
              version:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: pluginpolicies.capstan.dev
spec:
  group: capstan.dev
  names:
    categories:
    - capstan
    kind: PluginPolicy
    plural: pluginpolicies
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespaceSelector
      name: Selector
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Lets the namespaces that it selects run Plugins. Of several, the first by name
          applies.
        properties:
          spec:
            properties:
              grants:
                description: A ceiling on each plugin's access. RBAC still applies.
                properties:
                  kubernetes:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                  network:
                    items:
                      properties:
                        hosts:
                          items:
                            type: string
                          type: array
                        ports:
                          items:
                            maximum: 65535
                            minimum: 1
                            type: integer
                          type: array
                      required:
                      - hosts
                      type: object
                    type: array
                  workload:
                    items:
                      properties:
                        apiGroups:
                          items:
                            type: string
                          type: array
                        resources:
                          items:
                            type: string
                          type: array
                        verbs:
                          items:
                            type: string
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                    type: array
                type: object
              limits:
                description: A ceiling on each plugin's limits.
                properties:
                  compileMemory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  compileTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  concurrentPasses:
                    minimum: 1
                    type: integer
                  cpuTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletionWindow:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  deletions:
                    minimum: 0
                    type: integer
                  fileSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  hostCalls:
                    minimum: 0
                    type: integer
                  logSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  memory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  planWrites:
                    minimum: 0
                    type: integer
                  readSize:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  tableElements:
                    minimum: 0
                    type: integer
                  wallTime:
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              namespaceSelector:
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              quota:
                description: Each namespace's share of the host.
                properties:
                  apiCalls:
                    description: In each second.
                    minimum: 1
                    type: integer
                  cacheMemory:
                    pattern: ^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$
                    x-kubernetes-int-or-string: true
                  compileTime:
                    description: In each hour.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  cpuTime:
                    description: In each second.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  instances:
                    description: Passes at once.
                    minimum: 1
                    type: integer
                  plugins:
                    minimum: 0
                    type: integer
                  watches:
                    minimum: 0
                    type: integer
                type: object
              trust:
                properties:
                  keys:
                    description: Public keys in PEM. If there are any, code must be signed by one.
                    items:
                      type: string
                    type: array
                  sources:
                    description: "If set, the only sources allowed: repository and URL prefixes."
                    properties:
                      configMap:
                        type: boolean
                      https:
                        items:
                          type: string
                        type: array
                      oci:
                        items:
                          type: string
                        type: array
                    type: object
                type: object
            required:
            - namespaceSelector
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
