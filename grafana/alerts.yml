# Alert rules for Prometheus. `promtool test rules alerts.test.yml` tests them.
groups:
  - name: moonshard
    rules:
      - alert: MoonshardDown
        expr: up{job="moonshard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          action: "See systemctl status moonshard and its log. If it runs, check metrics-bind and metrics-token."

      - alert: MoonshardRestarting
        expr: changes(moonshard_process_start_time_seconds[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"
          action: >-
            Read the log from before each start, and the kernel's for an out-of-memory kill. If there is one,
            lower daemon-maxmemory.

      - alert: MoonshardTenantUnavailable
        expr: moonshard_tenant_available == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} is offline or still loading"
          action: >-
            The log names the fault. Free disk space, or stop the daemon and run moonshard check on its folder.

      - alert: MoonshardScriptRunningLong
        expr: moonshard_script_running_age_seconds > 15
        labels: {severity: warning}
        annotations:
          summary: "The script {{ $labels.name }} of {{ $labels.tenant }} on {{ $labels.instance }} is holding up its tenant"
          action: >-
            Kill it with moonshard top, which also rolls it back. Lower the tenant's script-timeout if it
            recurs.

      - alert: MoonshardScriptsKilled
        expr: increase(moonshard_killed_scripts_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Scripts of {{ $labels.tenant }} on {{ $labels.instance }} are being killed"
          action: >-
            Find them under Kills on the Scripts dashboard. Have their author mend them, or raise script-timeout
            or lua-memory.

      - alert: MoonshardScriptFailing
        expr: |
          rate(moonshard_script_errors_total[5m]) / rate(moonshard_script_calls_total[5m]) > 0.25
          and rate(moonshard_script_errors_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of calls to {{ $labels.name }} of {{ $labels.tenant }} on {{ $labels.instance }} fail"
          action: >-
            Tell the tenant's owner. INFO errorstats has the codes, and SCRIPT STATS and SCRIPT SHOW give the
            script.

      - alert: MoonshardSlowRequests
        expr: |
          1 - rate(moonshard_request_duration_seconds_bucket{le="0.025"}[5m])
          / ignoring (le) rate(moonshard_request_duration_seconds_count[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of requests of {{ $labels.tenant }} on {{ $labels.instance }} take more than 25 ms"
          action: >-
            Run moonshard top. Look first for a running or costly script of this tenant, then for busy shards
            and slow journal writes.

      - alert: MoonshardShardSaturated
        expr: rate(moonshard_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} on {{ $labels.instance }} has no time to spare"
          action: >-
            Find the tenant in moonshard top. Spread a hot key, set max-requests-per-second, or move the tenant
            to another daemon.

      - alert: MoonshardQuotaRefusals
        expr: rate(moonshard_quota_refusals_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} is being refused for {{ $labels.quota }}"
          action: "Raise that setting for the tenant, in the file or with TENANT SET, or have the tenant use less."

      - alert: MoonshardTenantMemoryHigh
        expr: |
          moonshard_memory_bytes / (moonshard_memory_limit_bytes > 0) > 0.9
          unless increase(moonshard_evicted_keys_total[1h]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} has used over 90% of its maxmemory"
          action: >-
            Its writes will soon be refused. Raise maxmemory, delete keys, or give it a maxmemory-policy that
            evicts.

      - alert: MoonshardDaemonMemoryHigh
        expr: moonshard_daemon_memory_bytes / (moonshard_daemon_memory_limit_bytes > 0) > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has used over 90% of daemon-maxmemory"
          action: >-
            Every tenant's writes will soon be refused. Lower the largest tenant's maxmemory, move it, or add
            memory.

      - alert: MoonshardFilesRunningOut
        expr: moonshard_process_open_fds / moonshard_process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of file descriptors"
          action: >-
            Find the tenant with the most connections in moonshard top and lower its maxclients, or raise
            LimitNOFILE.

      - alert: MoonshardSlowDisk
        expr: |
          1 - rate(moonshard_journal_fsync_duration_seconds_bucket{le="0.1"}[5m])
          / ignoring (le) rate(moonshard_journal_fsync_duration_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of journal syncs on {{ $labels.instance }} take more than 100 ms"
          action: >-
            Look for what else uses the disk, or give dir a faster one. Tenants with appendfsync always wait for
            each sync.

      - alert: MoonshardSnapshotFailing
        expr: moonshard_snapshot_failed == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Snapshots of {{ $labels.tenant }} on {{ $labels.instance }} fail"
          action: >-
            The log names the cause, which is usually a full disk. Mend it and run BGSAVE; until then the
            journal only grows.

      - alert: MoonshardReplicationLinkDown
        expr: moonshard_replication_link_down == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The replica of {{ $labels.tenant }} on {{ $labels.instance }} has no link to its primary"
          action: >-
            Check the primary, the network, masteruser and masterauth. INFO replication shows whether a full
            copy is under way.

      - alert: MoonshardReplicationLagging
        expr: moonshard_replication_lag_bytes > 16 * 1024 * 1024 or moonshard_replication_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replication of {{ $labels.tenant }} on {{ $labels.instance }} is falling behind"
          action: >-
            Check the replica's CPU and disk, and the network. Raise repl-backlog-size so that a dropped replica
            can resume.
