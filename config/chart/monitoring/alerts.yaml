# Each alert has an entry of the same name in docs/monitoring.md.
groups:
  - name: belay
    rules:
      - alert: BelayDown
        expr: absent(up{job="belay"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Belay replica can be scraped. If none is running, deletions of owners, children and namespaces wait.
      - alert: BelayNoLeader
        expr: max(leader_election_master_status{job="belay"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Belay replica is the leader, so no cascade runs and no namespace is released.
      - alert: BelayAdmissionErrors
        expr: |
          sum by (webhook) (rate(belay_admissions_total{result="error"}[5m]))
            / sum by (webhook) (rate(belay_admissions_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Belay's {{ $labels.webhook }} webhook fails on more than 5% of requests.
      - alert: BelayAdmissionSlow
        expr: histogram_quantile(0.99, sum by (webhook, le) (rate(belay_admission_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Belay's {{ $labels.webhook }} webhook takes over a second on more than 1% of requests.
      - alert: BelayCertificateNotReady
        expr: min(belay_certificate_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A Belay replica has no serving certificate, or cert-manager isn't renewing it.
      - alert: BelayCertificateExpiring
        expr: min(belay_certificate_expiry_timestamp_seconds > 0) - time() < 6 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A Belay replica serves a certificate that has less than 6 hours left.
      - alert: BelayPolicyNotReady
        expr: max by (kind, policy) (belay_policy_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.policy }} is not in force.
      - alert: BelayNamespaceHeldLong
        expr: time() - min(belay_oldest_hold_timestamp_seconds > 0) > 30 * 60
        labels: {severity: warning}
        annotations:
          summary: A terminating namespace has waited over 30 minutes for a finalizer.
      - alert: BelayTimeouts
        expr: sum by (operation) (increase(belay_timeouts_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Belay gave up waiting in a {{ $labels.operation }}, so something may be stuck or left behind.
      - alert: BelayPrunesPaused
        expr: max by (policy) (belay_paused_prunes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The OwnershipPolicy {{ $labels.policy }} has {{ $value }} prunes that wait for approval.
      - alert: BelayOrphans
        expr: max by (policy) (belay_children{state="orphaned"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The OwnershipPolicy {{ $labels.policy }} has {{ $value }} children whose owner vanished unseen.
      - alert: BelayPolicyDegraded
        expr: max by (kind, policy) (belay_policy_degraded) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Part of the work of the {{ $labels.kind }} {{ $labels.policy }} fails.
      - alert: BelayCascadePaused
        expr: max by (policy) (belay_paused_cascades) > 0
        labels: {severity: warning}
        annotations:
          summary: The OwnershipPolicy {{ $labels.policy }} has {{ $value }} cascades that wait for approval.
      - alert: BelayUninstallWaitsLong
        expr: time() - min(belay_oldest_uninstall_wait_timestamp_seconds > 0) > 5 * 60
        labels: {severity: warning}
        annotations:
          summary: A Helm uninstall has waited for its dependents for over 5 minutes.
      - alert: BelayProtectionKeepsRefusing
        expr: sum by (policy) (increase(belay_protection_refusals_total{result="refused"}[15m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Something has kept trying for an hour to delete what the ProtectionPolicy {{ $labels.policy }} protects.
      - alert: BelayProtectionUnresolved
        expr: max by (policy) (belay_unresolved_dependents) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The ProtectionPolicy {{ $labels.policy }} finds no name in {{ $value }} dependents.
      - alert: BelayStuckDeletion
        expr: max by (cause) (belay_stuck_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The deletion of {{ $value }} objects is stuck, with the cause {{ $labels.cause }}.
