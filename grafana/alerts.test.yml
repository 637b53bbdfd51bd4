# In each test all is well for 15 minutes, and then the alert's cause begins.
rule_files: [alerts.yml]
tests:
  - name: MoonshardDown
    interval: 1m
    input_series:
      - {series: 'up{job="moonshard", instance="db1"}', values: 1x15 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: moonshard, instance: db1}
            exp_annotations:
              summary: "db1 does not answer scrapes"
              action: >-
                See systemctl status moonshard and its log. If it runs, check metrics-bind and metrics-token.

  - name: MoonshardRestarting
    interval: 1m
    input_series:
      - {series: 'moonshard_process_start_time_seconds{instance="db1"}', values: 1x15 2+60x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardRestarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1}
            exp_annotations:
              summary: "db1 keeps restarting"
              action: >-
                Read the log from before each start, and the kernel's for an out-of-memory kill. If there is
                one, lower daemon-maxmemory.

  - name: MoonshardTenantUnavailable
    interval: 1m
    input_series:
      - {series: 'moonshard_tenant_available{instance="db1", tenant="acme"}', values: 1x15 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardTenantUnavailable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: db1, tenant: acme}
            exp_annotations:
              summary: "acme on db1 is offline or still loading"
              action: >-
                The log names the fault. Free disk space, or stop the daemon and run moonshard check on its
                folder.

  - name: MoonshardScriptRunningLong
    interval: 1m
    input_series:
      - {series: 'moonshard_script_running_age_seconds{instance="db1", tenant="acme", name="spin"}', values: 1x15 20x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardScriptRunningLong
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme, name: spin}
            exp_annotations:
              summary: "The script spin of acme on db1 is holding up its tenant"
              action: >-
                Kill it with moonshard top, which also rolls it back. Lower the tenant's script-timeout if it
                recurs.

  - name: MoonshardScriptsKilled
    interval: 1m
    input_series:
      - {series: 'moonshard_killed_scripts_total{instance="db1", tenant="acme"}', values: 0x15 0+600x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardScriptsKilled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme}
            exp_annotations:
              summary: "Scripts of acme on db1 are being killed"
              action: >-
                Find them under Kills on the Scripts dashboard. Have their author mend them, or raise
                script-timeout or lua-memory.

  - name: MoonshardScriptFailing
    interval: 1m
    input_series:
      - {series: 'moonshard_script_errors_total{instance="db1", tenant="acme", name="limiter"}', values: 0x15 0+600x30}
      - {series: 'moonshard_script_calls_total{instance="db1", tenant="acme", name="limiter"}', values: 0+900x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardScriptFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme, name: limiter}
            exp_annotations:
              summary: "Over a quarter of calls to limiter of acme on db1 fail"
              action: >-
                Tell the tenant's owner. INFO errorstats has the codes, and SCRIPT STATS and SCRIPT SHOW give
                the script.

  - name: MoonshardSlowRequests
    interval: 1m
    input_series:
      - {series: 'moonshard_request_duration_seconds_bucket{instance="db1", tenant="acme", le="0.025"}', values: 0+600x15 9000x30}
      - {series: 'moonshard_request_duration_seconds_count{instance="db1", tenant="acme"}', values: 0+600x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardSlowRequests
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme}
            exp_annotations:
              summary: "Over 1% of requests of acme on db1 take more than 25 ms"
              action: >-
                Run moonshard top. Look first for a running or costly script of this tenant, then for busy
                shards and slow journal writes.

  - name: MoonshardShardSaturated
    interval: 1m
    input_series:
      - {series: 'moonshard_shard_busy_seconds_total{instance="db1", shard="0"}', values: 0+6x15 90+59x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardShardSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, shard: "0"}
            exp_annotations:
              summary: "Shard 0 on db1 has no time to spare"
              action: >-
                Find the tenant in moonshard top. Spread a hot key, set max-requests-per-second, or move the
                tenant to another daemon.

  - name: MoonshardQuotaRefusals
    interval: 1m
    input_series:
      - {series: 'moonshard_quota_refusals_total{instance="db1", tenant="acme", quota="maxclients"}', values: 0x15 0+600x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardQuotaRefusals
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme, quota: maxclients}
            exp_annotations:
              summary: "acme on db1 is being refused for maxclients"
              action: >-
                Raise that setting for the tenant, in the file or with TENANT SET, or have the tenant use less.

  - name: MoonshardTenantMemoryHigh
    interval: 1m
    input_series:
      - {series: 'moonshard_memory_bytes{instance="db1", tenant="acme"}', values: 50x15 95x30}
      - {series: 'moonshard_memory_limit_bytes{instance="db1", tenant="acme"}', values: 100x45}
      - {series: 'moonshard_evicted_keys_total{instance="db1", tenant="acme"}', values: 0x45}
      - {series: 'moonshard_memory_bytes{instance="db1", tenant="cache"}', values: 99x45}
      - {series: 'moonshard_memory_limit_bytes{instance="db1", tenant="cache"}', values: 100x45}
      - {series: 'moonshard_evicted_keys_total{instance="db1", tenant="cache"}', values: 0+5x45}
      - {series: 'moonshard_memory_bytes{instance="db1", tenant="unlimited"}', values: 99x45}
      - {series: 'moonshard_memory_limit_bytes{instance="db1", tenant="unlimited"}', values: 0x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardTenantMemoryHigh
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme}
            exp_annotations:
              summary: "acme on db1 has used over 90% of its maxmemory"
              action: >-
                Its writes will soon be refused. Raise maxmemory, delete keys, or give it a maxmemory-policy
                that evicts.

  - name: MoonshardDaemonMemoryHigh
    interval: 1m
    input_series:
      - {series: 'moonshard_daemon_memory_bytes{instance="db1"}', values: 50x15 95x30}
      - {series: 'moonshard_daemon_memory_limit_bytes{instance="db1"}', values: 100x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardDaemonMemoryHigh
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: db1}
            exp_annotations:
              summary: "db1 has used over 90% of daemon-maxmemory"
              action: >-
                Every tenant's writes will soon be refused. Lower the largest tenant's maxmemory, move it, or
                add memory.

  - name: MoonshardFilesRunningOut
    interval: 1m
    input_series:
      - {series: 'moonshard_process_open_fds{instance="db1"}', values: 50x15 95x30}
      - {series: 'moonshard_process_max_fds{instance="db1"}', values: 100x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardFilesRunningOut
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1}
            exp_annotations:
              summary: "db1 is running out of file descriptors"
              action: >-
                Find the tenant with the most connections in moonshard top and lower its maxclients, or raise
                LimitNOFILE.

  - name: MoonshardSlowDisk
    interval: 1m
    input_series:
      - {series: 'moonshard_journal_fsync_duration_seconds_bucket{instance="db1", le="0.1"}', values: 0+600x15 9000x30}
      - {series: 'moonshard_journal_fsync_duration_seconds_count{instance="db1"}', values: 0+600x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardSlowDisk
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1}
            exp_annotations:
              summary: "Over 10% of journal syncs on db1 take more than 100 ms"
              action: >-
                Look for what else uses the disk, or give dir a faster one. Tenants with appendfsync always wait
                for each sync.

  - name: MoonshardSnapshotFailing
    interval: 1m
    input_series:
      - {series: 'moonshard_snapshot_failed{instance="db1", tenant="acme"}', values: 0x15 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardSnapshotFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: db1, tenant: acme}
            exp_annotations:
              summary: "Snapshots of acme on db1 fail"
              action: >-
                The log names the cause, which is usually a full disk. Mend it and run BGSAVE; until then the
                journal only grows.

  - name: MoonshardReplicationLinkDown
    interval: 1m
    input_series:
      - {series: 'moonshard_replication_link_down{instance="db1", tenant="acme"}', values: 0x15 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardReplicationLinkDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: db1, tenant: acme}
            exp_annotations:
              summary: "The replica of acme on db1 has no link to its primary"
              action: >-
                Check the primary, the network, masteruser and masterauth. INFO replication shows whether a full
                copy is under way.

  - name: MoonshardReplicationLagging
    interval: 1m
    input_series:
      - {series: 'moonshard_replication_lag_bytes{instance="db1", tenant="acme"}', values: 0x15 99000000x30}
      - {series: 'moonshard_replication_lag_seconds{instance="db1", tenant="acme"}', values: 1x45}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: MoonshardReplicationLagging
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1, tenant: acme}
            exp_annotations:
              summary: "Replication of acme on db1 is falling behind"
              action: >-
                Check the replica's CPU and disk, and the network. Raise repl-backlog-size so that a dropped
                replica can resume.
