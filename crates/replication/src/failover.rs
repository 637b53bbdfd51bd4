//! `FAILOVER`: hands the primary's role to a replica.
//!
//! Invariant: unless it is forced, the primary steps down only at an instant when no request is under way and the
//! replica has acknowledged every commit. So no acknowledged write is lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use crate::downstream::{Link, Phase};
use crate::stream::State;
use crate::{Address, Host, Replicator, Role};

#[derive(Clone, Debug, Default)]
pub struct FailoverPlan {
    /// `None` for the first replica that has everything.
    pub target: Option<Address>,
    pub timeout: Option<Duration>,
    /// At the timeout, hand over all the same.
    pub is_forced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverState {
    AwaitingReplica,
    HandingOver,
}

type Outcome = Result<(), String>;

pub(crate) struct Failover {
    /// There from when the primary steps down until the replica has answered.
    answer: Option<oneshot::Sender<Outcome>>,
    abort: Arc<Notify>,
}

impl Failover {
    pub(crate) fn state(&self) -> FailoverState {
        if self.answer.is_some() { FailoverState::HandingOver } else { FailoverState::AwaitingReplica }
    }

    pub(crate) fn call_off(&self) {
        self.abort.notify_one();
    }
}

fn successor(state: &State, target: Option<&Address>) -> Option<Address> {
    let is_fit = |link: &&Link| {
        link.has(state.commits_end) && target.is_none_or(|target| *target == link.peer.address)
    };
    state.links.iter().find(is_fit).map(|link| link.peer.address.clone())
}

impl<H: Host> Replicator<H> {
    /// The error is a line for the client.
    pub fn begin_failover(self: &Arc<Self>, plan: FailoverPlan) -> Result<(), &'static str> {
        let (mut standing, state) = (self.standing.lock(), self.stream.state());
        let target =
            plan.target.as_ref().map(|target| state.links.iter().find(|link| link.peer.address == *target));
        match target {
            _ if standing.failover.is_some() => Err("ERR FAILOVER already in progress."),
            _ if standing.upstream.is_some() => Err("ERR FAILOVER is not valid when server is a replica."),
            _ if state.links.is_empty() => Err("ERR FAILOVER requires connected replicas."),
            _ if plan.is_forced && (plan.timeout.is_none() || plan.target.is_none()) => {
                Err("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
            }
            Some(None) => Err("ERR FAILOVER target HOST and PORT is not a replica."),
            Some(Some(link)) if link.phase != Phase::Online => {
                Err("ERR FAILOVER target replica is not online.")
            }
            _ => Ok(()),
        }?;
        drop(state);
        let (this, abort) = (self.clone(), Arc::<Notify>::default());
        standing.failover = Some(Failover { answer: None, abort: abort.clone() });
        self.host.pause_writes(true);
        self.runtime.spawn(async move {
            if let Err(reason) = this.fail_over(&plan, &abort).await {
                tracing::warn!(tenant = this.host.tenant_name(), "the failover is called off: {reason}");
            }
            let mut standing = this.standing.lock();
            standing.failover = None;
            this.host.pause_writes(false);
        });
        Ok(())
    }

    /// Returns whether there is one to abort.
    pub fn abort_failover(&self) -> bool {
        self.standing.lock().failover.as_ref().map(Failover::call_off).is_some()
    }

    pub fn is_failing_over(&self) -> bool {
        self.standing.lock().failover.is_some()
    }

    pub(crate) fn is_handing_over(&self) -> bool {
        self.standing.lock().failover.as_ref().is_some_and(|failover| failover.answer.is_some())
    }

    /// Hears how the first attempt to follow the new primary went.
    pub(crate) fn end_handover(&self, outcome: Outcome) {
        if let Some(answer) =
            self.standing.lock().failover.as_mut().and_then(|failover| failover.answer.take())
        {
            _ = answer.send(outcome);
        }
    }

    async fn fail_over(self: &Arc<Self>, plan: &FailoverPlan, abort: &Notify) -> Outcome {
        const ABORTED: &str = "it was aborted";
        let mut deadline = std::pin::pin!(tokio::time::sleep(plan.timeout.unwrap_or(Duration::MAX)));
        let answer = loop {
            let caught_up = self.stream.watch(|state| {
                state.ask_for_acks();
                successor(state, plan.target.as_ref())
            });
            let (target, is_forced) = tokio::select! {
                biased;
                () = abort.notified() => return Err(ABORTED.into()),
                target = caught_up => (target, false),
                () = &mut deadline => {
                    (plan.target.clone().filter(|_| plan.is_forced).ok_or("no replica caught up in time")?, true)
                }
            };
            let (sender, answer) = oneshot::channel();
            // A script that began before the pause may have committed since.
            let role = Role::Replica(target.clone());
            let agrees = move |this: &Self| {
                let agrees = is_forced || successor(&this.stream.state(), Some(&target)).is_some();
                if let Some(failover) = this.standing.lock().failover.as_mut().filter(|_| agrees) {
                    failover.answer = Some(sender);
                }
                agrees
            };
            if self.change_role_if(role, agrees).await? {
                break answer;
            }
        };
        let outcome = tokio::select! {
            answer = answer => answer.unwrap_or_else(|_| Err(ABORTED.into())),
            () = abort.notified() => Err(ABORTED.into()),
        };
        if outcome.is_err() {
            self.change_role_if(Role::Primary, |_| true).await?;
        }
        outcome
    }

    /// The other end of a failover, on the replica that has history `id`.
    pub(crate) async fn take_over(self: &Arc<Self>, id: String) -> Outcome {
        if self.is_primary() {
            return Err("ERR PSYNC FAILOVER can't be sent to a master.".into());
        }
        let is_same = self.stream.state().id == id;
        if is_same && self.change_role_if(Role::Primary, move |this| this.stream.state().id == id).await? {
            return Ok(());
        }
        Err("ERR PSYNC FAILOVER replid must match my replid.".into())
    }

    /// Changes the role from outside any request, if `agrees` does at that instant. Returns whether it did.
    pub async fn change_role_if(
        self: &Arc<Self>,
        role: Role,
        agrees: impl FnOnce(&Self) -> bool + Send + 'static,
    ) -> Result<bool, String> {
        let (this, change) = (self.clone(), self.begin_change()?);
        let work = move || {
            let (host, old, change) = (this.host.clone(), this.role(), Arc::new(change));
            host.store_role(&role)?;
            let (is_replica, shared) = (role != Role::Primary, change.clone());
            let has_changed =
                host.switch_role(move || agrees(&this).then(|| shared.take_role(role)).map(|()| is_replica));
            if has_changed { Ok(true) } else { host.store_role(&old).map(|()| false) }
        };
        let outcome = self.runtime.spawn_blocking(work).await.map_err(|error| error.to_string())?;
        outcome.map_err(|error: std::io::Error| format!("ERR the role cannot be stored: {error}"))
    }
}
