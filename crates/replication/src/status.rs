//! What `INFO`, `ROLE` and the metrics show of a tenant's replication.

use std::sync::Arc;
use std::time::Duration;

use crate::failover::Failover;
use crate::{Address, FailoverState, Host, Phase, Replicator, Settings};

/// By the names that `ROLE` has for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Connect,
    Connecting,
    Sync,
    Connected,
}

pub struct UpstreamStatus {
    pub primary: Address,
    pub state: LinkState,
    /// Since the primary last sent anything.
    pub silence: Duration,
    /// Since the link was last up, if it ever was.
    pub down_for: Option<Duration>,
}

pub struct ReplicaStatus {
    pub address: Address,
    pub phase: Phase,
    /// What it has acknowledged.
    pub offset: u64,
    /// Since it last said anything.
    pub silence: Duration,
}

pub struct Status {
    pub settings: Arc<Settings>,
    /// `None` on a primary.
    pub upstream: Option<UpstreamStatus>,
    pub replicas: Vec<ReplicaStatus>,
    pub good_replicas: usize,
    pub failover: Option<FailoverState>,
    pub id: String,
    /// The history before this one, and the offset at which it was left.
    pub previous: Option<(String, u64)>,
    pub offset: u64,
    /// The offset that the backlog starts after, if there is one.
    pub backlog_start: Option<u64>,
    pub cached_scripts: usize,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub dropped_for_lag: u64,
}

impl<H: Host> Replicator<H> {
    pub fn status(&self) -> Status {
        let (standing, state) = (self.standing.lock(), self.stream.state());
        let replicas = state.links.iter().map(|link| ReplicaStatus {
            address: link.peer.address.clone(),
            phase: link.phase,
            offset: link.acknowledged.unwrap_or(0),
            silence: link.silence(),
        });
        Status {
            settings: state.settings.clone(),
            upstream: standing.upstream.as_ref().map(|upstream| UpstreamStatus {
                primary: upstream.primary.clone(),
                state: upstream.state,
                silence: upstream.heard_at.elapsed(),
                down_for: upstream.down_since.map(|since| since.elapsed()),
            }),
            replicas: replicas.collect(),
            good_replicas: state.good_replicas(),
            failover: standing.failover.as_ref().map(Failover::state),
            id: state.id.clone(),
            previous: state.previous.clone(),
            offset: state.offset(),
            backlog_start: state.is_live.then(|| state.backlog.start()),
            cached_scripts: state.scripts.len(),
            full_syncs: state.full_syncs,
            partial_syncs: state.partial_syncs,
            refused_partial_syncs: state.refused_partial_syncs,
            dropped_for_lag: state.dropped_for_lag,
        }
    }
}
