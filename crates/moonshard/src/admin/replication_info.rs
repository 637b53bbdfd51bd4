//! `ROLE` and `INFO replication`, in the words that Sentinel and client libraries look for.

use std::fmt::Display;

use replication::{FailoverState, LinkState, Phase, Status};

use super::prelude::*;

pub(super) fn role(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.record_commits();
    let Status { upstream, mut replicas, offset, .. } =
        super::replication::replicator(server, context)?.status();
    if let Some(upstream) = upstream {
        out.array(5);
        ["slave", &upstream.primary.host].into_iter().for_each(|text| out.text(text));
        out.integer(upstream.primary.port.into());
        out.text(&format!("{:?}", upstream.state).to_lowercase());
        out.integer(if upstream.state == LinkState::Connected { offset as i64 } else { -1 });
        return Ok(());
    }
    replicas.retain(|replica| replica.phase == Phase::Online);
    out.array(3);
    out.text("master");
    out.integer(offset as i64);
    out.array(replicas.len());
    for replica in replicas {
        out.array(3);
        out.text(&replica.address.host);
        [replica.address.port.into(), replica.offset]
            .into_iter()
            .for_each(|number| out.text(&number.to_string()));
    }
    Ok(())
}

pub(super) fn info(status: &Status, mut field: impl FnMut(&str, &dyn Display)) {
    let settings = &status.settings;
    field("role", &if status.upstream.is_some() { "slave" } else { "master" });
    if let Some(upstream) = &status.upstream {
        let is_up = upstream.state == LinkState::Connected;
        field("master_host", &upstream.primary.host);
        field("master_port", &upstream.primary.port);
        field("master_link_status", &if is_up { "up" } else { "down" });
        field("master_last_io_seconds_ago", &if is_up { upstream.silence.as_secs() as i64 } else { -1 });
        field("master_sync_in_progress", &u8::from(upstream.state == LinkState::Sync));
        field("slave_read_repl_offset", &status.offset);
        field("slave_repl_offset", &status.offset);
        if !is_up {
            field(
                "master_link_down_since_seconds",
                &upstream.down_for.map_or(-1, |time| time.as_secs() as i64),
            );
        }
        field("slave_priority", &settings.priority);
        field("slave_read_only", &1);
        field("replica_announced", &1);
    }
    field("connected_slaves", &status.replicas.len());
    if settings.min_replicas > 0 && settings.max_lag_seconds > 0 {
        field("min_slaves_good_slaves", &status.good_replicas);
    }
    for (index, replica) in status.replicas.iter().enumerate() {
        let state = match replica.phase {
            Phase::AwaitingCopy => "wait_bgsave",
            Phase::Copying => "send_bulk",
            Phase::Online => "online",
        };
        let (address, offset, lag) = (&replica.address, replica.offset, replica.silence.as_secs());
        let line =
            format!("ip={},port={},state={state},offset={offset},lag={lag}", address.host, address.port);
        field(&format!("slave{index}"), &line);
    }
    let failover = match status.failover {
        None => "no-failover",
        Some(FailoverState::AwaitingReplica) => "waiting-for-sync",
        Some(FailoverState::HandingOver) => "failover-in-progress",
    };
    field("master_failover_state", &failover);
    field("master_replid", &status.id);
    field("master_replid2", &format!("{:0>40}", status.previous.as_ref().map_or("", |(id, _)| id)));
    field("master_repl_offset", &status.offset);
    field("second_repl_offset", &status.previous.as_ref().map_or(-1, |(_, end)| *end as i64 + 1));
    field("repl_backlog_active", &u8::from(status.backlog_start.is_some()));
    field("repl_backlog_size", &settings.backlog_bytes);
    field("repl_backlog_first_byte_offset", &status.backlog_start.map_or(0, |start| start + 1));
    field("repl_backlog_histlen", &status.backlog_start.map_or(0, |start| status.offset - start));
    field("repl_script_cache_entries", &status.cached_scripts);
}

/// Its fields in `INFO stats`.
pub(super) fn stats(status: &Status) -> [(&'static str, u64); 4] {
    [
        ("sync_full", status.full_syncs),
        ("sync_partial_ok", status.partial_syncs),
        ("sync_partial_err", status.refused_partial_syncs),
        ("replicas_dropped_for_lag", status.dropped_for_lag),
    ]
}
