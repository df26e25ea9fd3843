# Example Prometheus alerts. Every node reports the whole installation, so each rule takes the largest, never the sum.
groups:
  - name: risiti
    rules:
      - alert: RisitiDown
        expr: up{job="risiti"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} or its database does not answer."}

      - alert: RisitiNoticesRefused
        expr: max(sum by (instance) (rate(risiti_requests_total{route="/hooks", status=~"5.."}[5m]))) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Providers' notices get 5xx. M-Pesa does not send one again, so pulls must find them."}

      - alert: RisitiNoticesSlow
        expr: histogram_quantile(0.99, max by (le) (rate(risiti_request_seconds_bucket{route="/hooks"}[5m]))) > 2.5
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Notices take seconds to book. Look at the database."}

      - alert: RisitiApiErrors
        expr: max(sum by (instance) (increase(risiti_requests_total{status="500"}[15m]))) > 0
        labels: {severity: ticket}
        annotations: {summary: "A request crashed. Search the log for request_crashed."}

      - alert: RisitiJobsLate
        expr: max by (kind) (risiti_jobs_late_seconds) > 120
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.kind }} jobs are late. Is a worker running?"}

      - alert: RisitiJobsDied
        expr: max by (kind) (risiti_jobs_dead) > (max by (kind) (risiti_jobs_dead offset 1h) or max by (kind) (risiti_jobs_dead) * 0)
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.kind }} jobs died in the last hour. See `risiti tenant list`."}

      - alert: RisitiPayoutsUnknown
        expr: max(risiti_payouts_unknown) > 0
        for: 45m
        labels: {severity: ticket}
        annotations: {summary: "A payout may or may not have been paid, and waits in review."}

      - alert: RisitiBreakerOpen
        expr: max by (provider) (risiti_breakers_open) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "A {{ $labels.provider }} connection refuses new payments."}

      - alert: RisitiPullsBehind
        expr: max by (provider) (risiti_pulls_behind_seconds) > 6 * 3600
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.provider }} pulls are behind, so lost callbacks are not being found."}

      - alert: RisitiStillHeld
        expr: max(risiti_tenants_held) > 0
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: "Sends are still held after a restore. See `risiti hold list`."}

      - alert: RisitiStandbyLost
        expr: max(risiti_database_standbys) < max(quantile_over_time(0.5, risiti_database_standbys[7d]))
        for: 10m
        labels: {severity: page}
        annotations: {summary: "The database has fewer standbys than usual. The next loss may stop service."}

      - alert: RisitiStandbyNotSynchronous
        expr: max(risiti_database_standbys) > 0 and max(risiti_database_synchronous) == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Commits wait for no standby. Promoting one can lose payments, and pay a payout twice."}

      - alert: RisitiBackupOld
        expr: time() - max(risiti_last_backup_timestamp_seconds) > 26 * 3600
        labels: {severity: ticket}
        annotations: {summary: "`risiti backup` has not worked for over a day."}
