//! One tenant's role, and what falls due as time passes.
//!
//! Invariant: a role is stored before it takes effect, and takes effect while no request is under way. Locks are
//! taken in the order `standing`, then the stream's.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::downstream::Phase;
use crate::failover::Failover;
use crate::following::Spell;
use crate::stream::{State, Stream};
use crate::{Address, Host, LinkState, Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica(Address),
}

pub struct Replicator<H> {
    pub(crate) host: Arc<H>,
    pub(crate) stream: Arc<Stream>,
    pub(crate) runtime: Handle,
    pub(crate) standing: Mutex<Standing>,
}

#[derive(Default)]
pub(crate) struct Standing {
    pub(crate) upstream: Option<Upstream>,
    pub(crate) failover: Option<Failover>,
    /// Counts the changes of role.
    tenure: u64,
    is_changing: bool,
    lacks_replicas: bool,
    pinged_at: Option<Instant>,
}

pub(crate) struct Upstream {
    pub(crate) primary: Address,
    pub(crate) state: LinkState,
    pub(crate) heard_at: Instant,
    /// When the link was last up, if it ever was.
    pub(crate) down_since: Option<Instant>,
    pub(crate) awaits_first_copy: bool,
    task: AbortHandle,
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Upstream {
    pub(crate) fn is_up(&self) -> bool {
        self.state == LinkState::Connected
    }

    /// Returns whether the link was up.
    pub(crate) fn set_state(&mut self, state: LinkState) -> bool {
        let was_up = self.is_up();
        (self.state, self.heard_at) = (state, Instant::now());
        self.down_since = if was_up { Some(self.heard_at) } else { self.down_since };
        self.awaits_first_copy &= !self.is_up();
        was_up
    }
}

/// The sole right to change the role, or to replace the data.
pub struct Change<H: Host>(Arc<Replicator<H>>);

impl<H: Host> Drop for Change<H> {
    fn drop(&mut self) {
        self.0.standing.lock().is_changing = false;
    }
}

impl<H: Host> Change<H> {
    /// The role must have been stored, and no request may be under way.
    pub fn take_role(&self, role: Role) {
        let Self(replicator) = self;
        let (mut standing, tenant) = (replicator.standing.lock(), replicator.host.tenant_name());
        standing.tenure += 1;
        let old = standing.upstream.take();
        match role {
            Role::Primary => {
                tracing::info!(tenant, "now a primary");
                replicator.stream.change(|state| state.lead());
            }
            Role::Replica(primary) => {
                tracing::info!(tenant, "now a replica of {primary}");
                let has_history = replicator.stream.change(|state| {
                    state.is_relay = true;
                    state.links.clear();
                    state.is_live
                });
                let spell = Spell {
                    replicator: replicator.clone(),
                    primary: primary.clone(),
                    tenure: standing.tenure,
                };
                standing.upstream = Some(Upstream {
                    primary,
                    state: LinkState::Connect,
                    heard_at: Instant::now(),
                    down_since: None,
                    awaits_first_copy: old.map_or(!has_history, |old| old.awaits_first_copy),
                    task: replicator.runtime.spawn(spell.run()).abort_handle(),
                });
            }
        }
        drop(standing);
        replicator.review_replicas();
    }
}

impl<H: Host> Replicator<H> {
    /// A primary. Its tasks run on `runtime`.
    pub fn new(host: H, stream: Arc<Stream>, runtime: Handle) -> Arc<Self> {
        let replicator = Arc::new(Self { host: Arc::new(host), stream, runtime, standing: Mutex::default() });
        replicator.review_replicas();
        replicator
    }

    pub fn host(&self) -> &Arc<H> {
        &self.host
    }

    pub fn settings(&self) -> Arc<crate::Settings> {
        self.stream.settings()
    }

    pub fn role(&self) -> Role {
        self.standing
            .lock()
            .upstream
            .as_ref()
            .map_or(Role::Primary, |upstream| Role::Replica(upstream.primary.clone()))
    }

    pub fn is_primary(&self) -> bool {
        self.standing.lock().upstream.is_none()
    }

    /// Whether it is a replica that has yet to have any of its primary's data.
    pub fn is_in_first_copy(&self) -> bool {
        self.standing.lock().upstream.as_ref().is_some_and(|upstream| upstream.awaits_first_copy)
    }

    pub fn reconfigure(&self, settings: &Settings) {
        self.stream.change(|state| {
            state.settings = Arc::new(settings.clone());
            state.enforce_bounds();
        });
        self.review_replicas();
    }

    /// The error is a line for the client.
    pub fn begin_change(self: &Arc<Self>) -> Result<Change<H>, &'static str> {
        if std::mem::replace(&mut self.standing.lock().is_changing, true) {
            return Err("LOADING the role cannot change while a full copy or another role is being stored");
        }
        Ok(Change(self.clone()))
    }

    /// Ends all its links and tasks.
    pub fn close(&self) {
        let mut standing = self.standing.lock();
        standing.tenure += 1;
        standing.upstream.iter().for_each(|upstream| upstream.task.abort());
        standing.failover.iter().for_each(Failover::call_off);
        self.stream.change(|state| state.forget());
    }

    /// Does nothing once the role has changed.
    pub(crate) fn with_upstream<T>(&self, tenure: u64, work: impl FnOnce(&mut Upstream) -> T) -> Option<T> {
        let mut standing = self.standing.lock();
        let is_current = standing.tenure == tenure;
        standing.upstream.as_mut().filter(|_| is_current).map(work)
    }

    /// Applies `min-replicas-to-write`.
    pub(crate) fn review_replicas(&self) {
        let mut standing = self.standing.lock();
        let state = self.stream.state();
        let wanted = if state.settings.max_lag_seconds == 0 { 0 } else { state.settings.min_replicas };
        let lacks = standing.upstream.is_none() && state.good_replicas() < wanted;
        drop(state);
        if std::mem::replace(&mut standing.lacks_replicas, lacks) != lacks {
            self.host.set_lacks_replicas(lacks);
        }
    }

    /// Does what is due by the clock, without waiting. It is to be called several times a second.
    /// Returns whether it has a stream to look after. If not, it wakes `timekeeper` once it has.
    pub fn tick(self: &Arc<Self>, timekeeper: &Waker) -> bool {
        let (mut standing, mut state) = (self.standing.lock(), self.stream.state());
        if !state.is_live {
            state.timekeeper = Some(timekeeper.clone());
            return false;
        }
        let settings = state.settings.clone();
        state.links.retain(|link| {
            let is_silent = link.phase == Phase::Online && link.silence() > settings.timeout();
            !is_silent || link.give_up("it has been silent for too long (repl-timeout)")
        });
        state.enforce_bounds();
        // The offset must stand still for a replica to take over from it.
        if state.is_relay || state.links.is_empty() || standing.failover.is_some() {
            standing.pinged_at = None;
        } else if standing.pinged_at.get_or_insert_with(Instant::now).elapsed().as_secs()
            >= settings.ping_seconds
        {
            standing.pinged_at = Some(Instant::now());
            state.ping();
        }
        let lifetime = Duration::from_secs(settings.backlog_seconds);
        let is_unused = |state: &State| !state.is_relay && state.links.is_empty();
        if is_unused(&state)
            && !lifetime.is_zero()
            && state.used_at.take_if(|at| at.elapsed() > lifetime).is_some()
        {
            let (host, stream) = (self.host.clone(), self.stream.clone());
            let agrees = move || stream.change(|state| is_unused(state).then(|| state.forget())).is_some();
            self.runtime.spawn_blocking(move || host.end_stream(agrees));
        }
        drop((standing, state));
        self.review_replicas();
        true
    }

    /// How many replicas have acknowledged every commit so far.
    pub fn replicas_up_to_date(&self) -> usize {
        let state = self.stream.state();
        state.count_having(state.commits_end)
    }

    /// Ends once `wanted` replicas have every commit made before the call, or when `deadline` does, and gives
    /// how many have. It gives `None` if the tenant stops being a primary.
    pub fn wait<D: Future<Output = ()>>(
        &self,
        wanted: usize,
        deadline: D,
    ) -> impl Future<Output = Option<usize>> + use<H, D> {
        let (stream, mut state) = (self.stream.clone(), self.stream.state());
        let (id, offset) = (state.id.clone(), state.commits_end);
        state.ask_for_acks();
        async move {
            let count = |state: &State| {
                let has_left = state.is_relay || state.previous.as_ref().is_some_and(|_| state.id != id);
                (!has_left).then(|| state.count_having(offset))
            };
            tokio::select! {
                found = stream.watch(|state| Some(count(state)).filter(|count| count.is_none_or(|count| count >= wanted))) => found,
                () = deadline => count(&stream.state()),
            }
        }
    }

    /// Whether a replica has lost its link within `repl-timeout`, and has not come back.
    pub fn misses_a_replica(&self) -> bool {
        let mut state = self.stream.state();
        state.review_absent();
        !state.is_relay && !state.absent.is_empty()
    }

    /// Ends once every replica has its copy, and has acknowledged every commit if it ever acknowledges.
    pub async fn caught_up(&self) {
        let probe = |state: &mut State| {
            let is_done = state.links.iter().all(|link| {
                link.phase == Phase::Online && (link.heard_at.is_none() || link.has(state.commits_end))
            });
            if !is_done {
                state.ask_for_acks();
            }
            is_done.then_some(())
        };
        self.stream.watch(probe).await;
    }
}
