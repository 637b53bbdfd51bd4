//! Whether a tenant takes writes from its clients.
//!
//! Invariant: the role changes only under all slices. A request is checked when it is admitted, for the sake of
//! its error, and again when it commits, since it may have got its slices only after a change.

use std::sync::Arc;

use commands::flags::*;
use commands::{Flags, Spec};
use keyspace::Targets;

use crate::engine::Engine;
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::session::Caller;
use crate::tenant::{State, Tenant};

pub(crate) const READ_ONLY: &str = "READONLY You can't write against a read only replica.";
const NO_REPLICAS: &str = "NOREPLICAS Not enough good replicas to write.";
pub const DEMOTED: &str =
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

impl State {
    /// The error for any write, if there is one.
    #[inline]
    pub(crate) fn write_refusal(&self) -> Option<&'static str> {
        if self.is_replica | self.lacks_replicas {
            return Some(if self.is_replica { READ_ONLY } else { NO_REPLICAS });
        }
        None
    }
}

impl Tenant {
    pub fn set_lacks_replicas(&self, lacks: bool) {
        self.update(|state| state.lacks_replicas = lacks);
    }

    /// No request may be under way. A replica's commits never enter its stream, and a promoted one's do.
    pub fn set_replica(&self, is_replica: bool) {
        self.update(|state| {
            state.is_replica = is_replica;
            state.targets.set(Targets::REPLICAS, !is_replica);
        });
        self.clients().iter().filter(|_| is_replica).for_each(|client| _ = client.unblock(Some(DEMOTED)));
    }
}

impl Engine {
    /// Has `decide` say, while no request is under way, whether the tenant is to be a replica. Returns whether
    /// it has said anything. Not for a shard thread to call.
    pub fn switch_role(
        &self,
        tenant: &Arc<Tenant>,
        decide: impl FnOnce() -> Option<bool> + Send + 'static,
    ) -> bool {
        self.with_all_slices(tenant, |executor| {
            decide().map(|is_replica| executor.local.tenant.set_replica(is_replica)).is_some()
        })
    }

    /// Turns the replication stream off, if `agrees` does while no request is under way.
    pub fn end_stream(&self, tenant: &Arc<Tenant>, agrees: impl FnOnce() -> bool + Send + 'static) {
        self.with_all_slices(tenant, |executor| {
            if agrees() {
                executor.local.tenant.switch_consumers(Targets::empty(), Targets::REPLICAS);
            }
        });
    }
}

impl Context<'_> {
    /// Makes this the only request under way, with all that it has done so far committed and recorded.
    pub fn stand_alone(&mut self) -> Outcome {
        self.executor.hold(self.executor.db.router().all())?;
        self.executor.hold_for_waiters()?;
        self.executor.commit();
        self.record_commits();
        Ok(())
    }

    /// Hands the connection's earlier commits to the journal and the replication stream.
    pub fn record_commits(&mut self) {
        self.executor.append_records();
    }

    /// Suspends the request with its slices. It is for what is brief and rare.
    pub fn wait_in_place<T: 'static>(&self, future: impl Future<Output = T> + 'static) -> T {
        self.executor.turn.wait_for(future)
    }
}

impl Executor {
    #[inline]
    pub(crate) fn admit_write(&self, caller: &Caller, spec: &Spec) -> Outcome {
        self.view.write_refusal().map_or(Ok(()), |refusal| refuse_write(refusal, caller, spec))
    }

    /// On a replica, only the primary's changes may be committed.
    #[inline]
    pub(crate) fn check_role(&self) -> Outcome {
        if self.view.is_replica && !self.is_following && self.db.has_changes() {
            return Err(Halt::Refused(READ_ONLY.into()));
        }
        Ok(())
    }
}

fn refuse_write(refusal: &'static str, caller: &Caller, spec: &Spec) -> Outcome {
    let queued = caller.transaction.as_ref().filter(|_| spec.name == "exec").map(|queued| queued.flags);
    let flags: Flags = queued.unwrap_or(spec.flags);
    if flags.contains(WRITE) { Err(Halt::Refused(refusal.into())) } else { Ok(()) }
}
