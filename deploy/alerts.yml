# Example Prometheus rules. They assume a scrape job named hookstate, with a key from
# `hookstate keys create prometheus --permission metrics.read`:
#
#   - job_name: hookstate
#     authorization: {credentials_file: /etc/prometheus/hookstate.key}
#     static_configs: [{targets: ["127.0.0.1:8080"]}]
#
# Replicas report the same gauges, so those rules take a max or a min and fire once.
groups:
  - name: hookstate
    rules:
      - alert: HookstateDown
        expr: up{job="hookstate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: hookstate does not answer. Once it is back, it catches up from GitHub's log.

      - alert: HookstateStoreDown
        expr: hookstate_health{status="unhealthy"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot be read or written, so deliveries get 503.

      - alert: HookstateDegraded
        expr: max(hookstate_health{status="degraded"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Stored state may be out of date. `hookstate status` says why.

      # A large sweep may outlast three intervals. While it gets further, health stays good.
      - alert: HookstateSweepStale
        expr: >-
          time() - max by (sweep) (hookstate_sweep_success_timestamp_seconds)
          > 3 * max by (sweep) (hookstate_sweep_interval_seconds)
          and on () max(hookstate_health{status="degraded"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.sweep }} sweep has not succeeded for three intervals.

      - alert: HookstateSignaturesRefused
        expr: >-
          sum(increase(hookstate_deliveries_total{status="401"}[15m])) > 5
          and sum(increase(hookstate_deliveries_total{status="202"}[15m])) == 0
        labels: {severity: warning}
        annotations:
          summary: Every delivery is refused. The webhook secret is probably not the App's.

      - alert: HookstateDeliveriesFailed
        expr: max(hookstate_failed_deliveries) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deliveries could not be applied. See `hookstate deliveries list --failed`.

      - alert: HookstateConflictChecksBehind
        expr: max(hookstate_queue_due{kind="conflicts"}) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Conflict checks are queueing, so triggers open late.

      - alert: HookstateReadsFailing
        expr: max by (kind) (hookstate_failing_reads) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Reads of kind {{ $labels.kind }} keep failing; the last good values stand.

      - alert: HookstateGitHubRefuses
        expr: >-
          sum(rate(hookstate_github_requests_total{outcome!="ok"}[10m]))
          > sum(rate(hookstate_github_requests_total[10m])) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most calls to GitHub fail. `hookstate doctor` checks the key and the clock.

      - alert: HookstateQuotaLow
        expr: min by (resource) (hookstate_github_quota_lowest_ratio) < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An installation has under a tenth of its {{ $labels.resource }} quota left.

      - alert: HookstateProtectionLost
        expr: max(hookstate_protections_lost) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            A build can now push to {{ $value }} default branches that were protected.
            `hookstate events --type protection.changed --since 1d` says who changed what.

      - alert: HookstatePermissionPending
        expr: max(hookstate_repositories_by_finding{finding="permission_pending"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            An owner has yet to accept permissions that builds need.
            See `hookstate repositories --finding permission_pending`.

      - alert: HookstateInstallationSuspended
        expr: max(hookstate_repositories_by_finding{finding="installation_suspended"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            An installation is suspended, so its repositories get no builds.
            See `hookstate repositories --finding installation_suspended`.
