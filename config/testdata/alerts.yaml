# promtool test rules config/testdata/alerts.yaml
rule_files: [../chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one replica down is quiet, both down is not
    interval: 1m
    input_series:
      - {series: 'up{job="belay",pod="a"}', values: 0x30}
      - {series: 'up{job="belay",pod="b"}', values: 1x10 0x20}
      - {series: 'up{job="other"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: BelayDown}
      - eval_time: 20m
        alertname: BelayDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Belay replica can be scraped. If none is running, deletions of owners, children and namespaces wait.

  - name: a follower is quiet, only followers is not
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="belay",pod="a"}', values: 0x30}
      - {series: 'leader_election_master_status{job="belay",pod="b"}', values: 1x10 0x20}
      - {series: 'leader_election_master_status{job="other"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: BelayNoLeader}
      - eval_time: 20m
        alertname: BelayNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Belay replica is the leader, so no cascade runs and no namespace is released.

  - name: denials and rare errors are quiet, frequent errors are not
    interval: 1m
    input_series:
      - {series: 'belay_admissions_total{webhook="stamp",result="patched"}', values: 0+90x30}
      - {series: 'belay_admissions_total{webhook="stamp",result="error"}', values: 0+10x30}
      - {series: 'belay_admissions_total{webhook="hold",result="denied"}', values: 0+99x30}
      - {series: 'belay_admissions_total{webhook="hold",result="error"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: BelayAdmissionErrors
        exp_alerts:
          - exp_labels: {severity: warning, webhook: stamp}
            exp_annotations:
              summary: Belay's stamp webhook fails on more than 5% of requests.

  - name: only the slow webhook is named
    interval: 1m
    input_series:
      - {series: 'belay_admission_duration_seconds_bucket{webhook="stamp",le="0.256"}', values: 0+90x30}
      - {series: 'belay_admission_duration_seconds_bucket{webhook="stamp",le="4.096"}', values: 0+100x30}
      - {series: 'belay_admission_duration_seconds_bucket{webhook="stamp",le="+Inf"}', values: 0+100x30}
      - {series: 'belay_admission_duration_seconds_bucket{webhook="hold",le="0.256"}', values: 0+100x30}
      - {series: 'belay_admission_duration_seconds_bucket{webhook="hold",le="4.096"}', values: 0+100x30}
      - {series: 'belay_admission_duration_seconds_bucket{webhook="hold",le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: BelayAdmissionSlow
        exp_alerts:
          - exp_labels: {severity: warning, webhook: stamp}
            exp_annotations:
              summary: Belay's stamp webhook takes over a second on more than 1% of requests.

  - name: a replica that waits for its first certificate is not called expiring
    interval: 1m
    input_series:
      - {series: 'belay_certificate_ready{pod="a"}', values: 0x90}
      - {series: 'belay_certificate_ready{pod="b"}', values: 1x90}
      - {series: 'belay_certificate_expiry_timestamp_seconds{pod="a"}', values: 0x90}
      - {series: 'belay_certificate_expiry_timestamp_seconds{pod="b"}', values: 25200+0x90}
    alert_rule_test:
      - {eval_time: 10m, alertname: BelayCertificateNotReady}
      - eval_time: 20m
        alertname: BelayCertificateNotReady
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Belay replica has no serving certificate, or cert-manager isn't renewing it.
      - {eval_time: 50m, alertname: BelayCertificateExpiring}
      - eval_time: 70m
        alertname: BelayCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A Belay replica serves a certificate that has less than 6 hours left.

  - name: only the policy that stays out of force is named
    interval: 1m
    input_series:
      - {series: 'belay_policy_ready{kind="OwnershipPolicy",policy="broken"}', values: 0x30}
      - {series: 'belay_policy_ready{kind="TeardownPolicy",policy="default"}', values: 0x3 1x27}
    alert_rule_test:
      - eval_time: 15m
        alertname: BelayPolicyNotReady
        exp_alerts:
          - exp_labels: {severity: warning, kind: OwnershipPolicy, policy: broken}
            exp_annotations:
              summary: The OwnershipPolicy broken is not in force.

  - name: a follower's zero is not a hold since 1970
    interval: 1m
    input_series:
      - {series: 'belay_oldest_hold_timestamp_seconds{pod="a"}', values: 0x90}
      - {series: 'belay_oldest_hold_timestamp_seconds{pod="b"}', values: 0x19 1200+0x40 0x30}
    alert_rule_test:
      - {eval_time: 45m, alertname: BelayNamespaceHeldLong}
      - eval_time: 55m
        alertname: BelayNamespaceHeldLong
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A terminating namespace has waited over 30 minutes for a finalizer.
      - {eval_time: 70m, alertname: BelayNamespaceHeldLong}

  - name: one timeout is reported for an hour
    interval: 1m
    input_series:
      - {series: 'belay_timeouts_total{operation="teardown"}', values: 0x10 1+0x80}
      - {series: 'belay_timeouts_total{operation="cascade"}', values: 0x90}
    alert_rule_test:
      - {eval_time: 5m, alertname: BelayTimeouts}
      - eval_time: 15m
        alertname: BelayTimeouts
        exp_alerts:
          - exp_labels: {severity: warning, operation: teardown}
            exp_annotations:
              summary: Belay gave up waiting in a teardown, so something may be stuck or left behind.
      - {eval_time: 80m, alertname: BelayTimeouts}

  - name: paused prunes and lasting orphans name their policy
    interval: 1m
    input_series:
      - {series: 'belay_paused_prunes{policy="copies"}', values: 120+0x90}
      - {series: 'belay_paused_prunes{policy="quiet"}', values: 0x90}
      - {series: 'belay_children{policy="copies",state="orphaned"}', values: 3+0x90}
      - {series: 'belay_children{policy="quiet",state="bound"}', values: 50+0x90}
    alert_rule_test:
      - eval_time: 10m
        alertname: BelayPrunesPaused
        exp_alerts:
          - exp_labels: {severity: warning, policy: copies}
            exp_annotations:
              summary: The OwnershipPolicy copies has 120 prunes that wait for approval.
      - {eval_time: 30m, alertname: BelayOrphans}
      - eval_time: 70m
        alertname: BelayOrphans
        exp_alerts:
          - exp_labels: {severity: info, policy: copies}
            exp_annotations:
              summary: The OwnershipPolicy copies has 3 children whose owner vanished unseen.

  - name: failing writes, paused cascades, waiting uninstalls and protection
    interval: 1m
    input_series:
      - {series: 'belay_policy_degraded{kind="OwnershipPolicy",policy="copies"}', values: 1+0x90}
      - {series: 'belay_policy_degraded{kind="TeardownPolicy",policy="quiet"}', values: 0x90}
      - {series: 'belay_paused_cascades{policy="copies"}', values: 2+0x90}
      - {series: belay_oldest_uninstall_wait_timestamp_seconds, values: 60+0x90}
      - {series: 'belay_protection_refusals_total{policy="crds",result="refused"}', values: 0+1x90}
      - {series: 'belay_protection_refusals_total{policy="quiet",result="audited"}', values: 0+1x90}
      - {series: 'belay_unresolved_dependents{policy="projects"}', values: 4+0x90}
    alert_rule_test:
      - {eval_time: 5m, alertname: BelayUninstallWaitsLong}
      - {eval_time: 30m, alertname: BelayProtectionKeepsRefusing}
      - eval_time: 15m
        alertname: BelayPolicyDegraded
        exp_alerts:
          - exp_labels: {severity: warning, kind: OwnershipPolicy, policy: copies}
            exp_annotations:
              summary: Part of the work of the OwnershipPolicy copies fails.
      - eval_time: 1m
        alertname: BelayCascadePaused
        exp_alerts:
          - exp_labels: {severity: warning, policy: copies}
            exp_annotations:
              summary: The OwnershipPolicy copies has 2 cascades that wait for approval.
      - eval_time: 20m
        alertname: BelayUninstallWaitsLong
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Helm uninstall has waited for its dependents for over 5 minutes.
      - eval_time: 70m
        alertname: BelayProtectionKeepsRefusing
        exp_alerts:
          - exp_labels: {severity: info, policy: crds}
            exp_annotations:
              summary: Something has kept trying for an hour to delete what the ProtectionPolicy crds protects.
      - eval_time: 70m
        alertname: BelayProtectionUnresolved
        exp_alerts:
          - exp_labels: {severity: info, policy: projects}
            exp_annotations:
              summary: The ProtectionPolicy projects finds no name in 4 dependents.

  - name: each cause of a stuck deletion is named, unless it has passed
    interval: 1m
    input_series:
      - {series: 'belay_stuck_objects{cause="OperatorGone"}', values: 3x20}
      - {series: 'belay_stuck_objects{cause="NodeDown"}', values: 1x2 0x17}
      - {series: 'belay_stuck_objects{cause="Unknown"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: BelayStuckDeletion}
      - eval_time: 10m
        alertname: BelayStuckDeletion
        exp_alerts:
          - exp_labels: {severity: warning, cause: OperatorGone}
            exp_annotations:
              summary: The deletion of 3 objects is stuck, with the cause OperatorGone.
