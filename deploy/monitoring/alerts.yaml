# For Prometheus's rule_files. For the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
- name: capstan
  rules:
  - alert: CapstanAbsent
    expr: absent(capstan_build_info)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Capstan host is being scraped.
      description: Look at the Pods in capstan-system.
  - alert: CapstanHasNoLeader
    expr: max by (job, name) (leader_election_master_status and on (job, instance) capstan_build_info) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica holds the Lease {{ $labels.name }}, so nothing is reconciled.
      description: The replicas' logs say why they cannot take it.
  - alert: CapstanAPIRequestsFailing
    expr: |
      sum by (job, instance) (rate(rest_client_requests_total{code=~"5..|429|<error>"}[5m]))
        / sum by (job, instance) (rate(rest_client_requests_total[5m])) > 0.2
      and on (job, instance) capstan_build_info
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the API requests of {{ $labels.instance }} fail or are throttled."
      description: A webhook whose server has stopped does this too; `capstan migrate` finds those.
  # A tenant's plugin is NAMESPACE/NAME, and must not be able to page the operator.
  - alert: CapstanPluginNotServing
    expr: max by (job, plugin) (capstan_plugin_state{state="stopped", plugin!~".+/.+"}) == 1
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: The plugin {{ $labels.plugin }} is not serving.
      description: "`capstan status` gives the cause."
  - alert: CapstanPluginSuspended
    expr: max by (job, plugin) (capstan_plugin_suspended) == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The plugin {{ $labels.plugin }} is suspended, and writes nothing.
      description: "`capstan status` gives the cause."
  - alert: CapstanPluginNeedsAttention
    expr: max by (job, plugin) (capstan_plugin_problem == 1 or capstan_plugin_state{state="held"})
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The plugin {{ $labels.plugin }} has a refused file or CRD, or a new version that is held.
      description: "`capstan status` gives the cause."
  - alert: CapstanRolloutRejected
    expr: sum by (job, plugin) (increase(capstan_plugin_rollouts_total{step="rejected"}[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A new version of {{ $labels.plugin }} was rejected, and the old one serves.
      description: "`capstan status` gives the cause."
  - alert: CapstanPluginFaulting
    expr: sum by (job, plugin, reason) (rate(capstan_plugin_faults_total[15m])) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: The plugin {{ $labels.plugin }} keeps being stopped ({{ $labels.reason }}).
      description: The objects have the Event PluginFailed.
  - alert: CapstanPluginDenied
    expr: sum by (job, plugin) (rate(capstan_plugin_denials_total[15m])) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: The plugin {{ $labels.plugin }} keeps asking for what it is not granted.
      description: The denial, in the log or the object's conditions, names the grant.
  - alert: CapstanObjectsFailing
    expr: max by (job, plugin) (max_over_time(capstan_plugin_failing_objects[2m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The passes of {{ $labels.plugin }} keep failing on {{ $value }} objects.
      description: "`capstan why KIND/NAME` shows an object's last passes."
  - alert: CapstanQueueSlow
    expr: |
      histogram_quantile(0.5,
        sum by (job, plugin, le) (rate(workqueue_queue_duration_seconds_bucket{plugin!=""}[10m]))) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Most objects of {{ $labels.plugin }} wait more than 10 seconds for their pass.
      description: Raise limits.concurrentPasses or the Pod's CPU, or split the objects between Deployments.
