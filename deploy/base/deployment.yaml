apiVersion: apps/v1
kind: Deployment
metadata:
  name: capstan
  namespace: capstan-system
  labels:
    app.kubernetes.io/name: capstan
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: capstan
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capstan
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: capstan
      enableServiceLinks: false
      # Passes in flight get 20 seconds.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: capstan
      containers:
      - name: manager
        image: capstan:0.2.0
        args:
        - run
        - --plugins=/plugins
        - --leader-elect
        - --metrics-bind-address=:8080
        - --health-probe-bind-address=:8081
        - --log-format=json
        # Variables and not flags, so that `kubectl exec` finds the host's socket too.
        env:
        - {name: CAPSTAN_DATA_DIR, value: /var/lib/capstan/data}
        - {name: CAPSTAN_CACHE_DIR, value: /var/lib/capstan/cache}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: healthz, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: healthz}
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: healthz}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          # Room for the process that compiles a plugin, and for many passes at once.
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: plugin-files, mountPath: /etc/capstan, readOnly: true}
        - {name: state, mountPath: /var/lib/capstan}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: plugin-files
        configMap: {name: capstan-plugins}
      # Above --download-cache-size.
      - name: state
        emptyDir: {sizeLimit: 4Gi}
      - name: tmp
        emptyDir: {sizeLimit: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: capstan
  namespace: capstan-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: capstan
