# Each process counts its own work, so counters are summed. Each also reports the same
# freehold_installation_* figures, so of those the maximum is taken.

groups:
  - name: freehold-processes
    rules:
      - alert: FreeholdDown
        expr: up{job="freehold"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The process or its database is down, or the key has expired.

      - alert: FreeholdProcessLost
        expr: >-
          max by (role) (freehold_installation_nodes{role!="command"})
          < max by (role) (freehold_installation_nodes offset 30m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "There are fewer {{ $labels.role }} processes than half an hour ago"
          description: The others have taken over their runs.

      - alert: FreeholdLogsErrors
        expr: increase(freehold_log_messages_total{level="error"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has logged errors"
          description: See freehold.log in the home.

      - alert: FreeholdRequestsFail
        expr: >-
          sum(rate(freehold_http_requests_total{status=~"5..", route!~"/healthz|/metrics"}[10m]))
          / sum(rate(freehold_http_requests_total{route!~"/healthz|/metrics"}[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail"
          description: Run freehold doctor.

      - alert: FreeholdDiskLow
        expr: min(freehold_disk_free_bytes) < 2 * 1024 ^ 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The home's disk has {{ $value | humanize1024 }}B left"
          description: Runs pause once the database cannot be written. Free some space.

      - alert: FreeholdSandboxOff
        expr: freehold_sandbox_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No command can run on {{ $labels.instance }}"
          description: Run freehold doctor there.

      - alert: FreeholdPolicyRefused
        expr: min(freehold_policy_valid) == 0
        labels: {severity: warning}
        annotations:
          summary: The files in policies/ were refused
          description: The last good policy is in force. Run freehold policy check.

  - name: freehold-runs
    rules:
      - alert: FreeholdRunsFail
        expr: >-
          sum(increase(freehold_runs_ended_total{state="failed"}[30m])) > 3
          and sum(rate(freehold_runs_ended_total{state="failed"}[30m]))
          / sum(rate(freehold_runs_ended_total[30m])) > 0.2
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of runs fail
          description: freehold.log has their ids, and freehold explain says why.

      - alert: FreeholdModelFails
        expr: >-
          sum by (model) (rate(freehold_model_calls_total{outcome="error"}[10m]))
          / sum by (model) (rate(freehold_model_calls_total[10m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Most requests to {{ $labels.model }} fail"
          description: Run freehold doctor.

      - alert: FreeholdModelSlow
        expr: >-
          histogram_quantile(0.95,
          sum by (model, le) (rate(freehold_first_token_seconds_bucket[15m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} takes {{ $value | humanizeDuration }} to its first token"
          description: It is overloaded, or its prompt cache is being lost.

      - alert: FreeholdQueueStalled
        expr: max(freehold_installation_queue_wait_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A run has been queued for {{ $value | humanizeDuration }}"
          description: Add a worker, or raise runs.concurrency or tasks.slots.

      - alert: FreeholdManyDenials
        expr: sum(increase(freehold_policy_rulings_total{outcome="deny"}[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Policy is denying many calls
          description: An agent may be looping, or following injected instructions.

      - alert: FreeholdOutcomeUnknown
        expr: max(freehold_installation_unknown_outcomes) > 0
        labels: {severity: warning}
        annotations:
          summary: An outward effect may or may not have happened
          description: Its run waits until its owner says which.

  - name: freehold-unattended
    rules:
      - alert: FreeholdDecisionWaits
        expr: max(freehold_installation_decision_wait_seconds) > 86400
        labels: {severity: info}
        annotations:
          summary: "A decision has waited for {{ $value | humanizeDuration }}"
          description: Its owner can settle it on the Decisions page.

      - alert: FreeholdOutboxStuck
        expr: max(freehold_installation_outbox_wait_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: "A notification has been unsent for {{ $value | humanizeDuration }}"
          description: Run freehold doctor, and send this alert by a way that does not use Freehold.

      - alert: FreeholdMessagesLost
        expr: sum(max by (status) (delta(freehold_installation_outbox_messages{status=~"failed|uncertain"}[1h]))) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications were refused, or may not have arrived
          description: freehold.log names the output.

      - alert: FreeholdDeadLetters
        expr: max(freehold_installation_dead_letters) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Failed items in the inbox: {{ $value }}"
          description: Their owners can try them again, or dismiss them.

      - alert: FreeholdSchedulePaused
        expr: max(freehold_installation_paused_schedules) > 0
        labels: {severity: info}
        annotations:
          summary: A schedule has paused itself
          description: The Schedules page tells its owner why.

      - alert: FreeholdSpendingNearCap
        expr: >-
          max(freehold_installation_spent_today_dollars)
          > 0.8 * max(freehold_installation_daily_cap_dollars)
        labels: {severity: warning}
        annotations:
          summary: 'Cloud models have cost ${{ printf "%.2f" $value }} today'
          description: At cloud.day_dollars, no more is sent to them.
