//! Joins each tenant to replication. All links are served by one thread of their own, so shard threads only
//! add to streams and apply them.

mod host;
mod known;
mod roles;
mod roster;

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use keyspace::Targets;
use parking_lot::{Mutex, RwLock};
use replication::{Address, Peer, Request, Role, Stream};
use shards::{Session, Tenant};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use self::host::TenantHost;
use self::known::KnownNodes;
use self::roles::Roles;
use crate::config::Config;
use crate::rounds::{Rounds, TICK};
use crate::server::Server;
use crate::tenancy::DEFAULT;

pub(crate) type Replicator = replication::Replicator<TenantHost>;

/// A connection's wish to be sent a stream, which it has as its attachment.
pub(crate) struct Enlistment {
    pub(crate) replicator: Arc<Replicator>,
    pub(crate) peer: Peer,
    pub(crate) request: Request,
}

impl Enlistment {
    pub(crate) fn is_on(session: &Session) -> bool {
        session.caller.attachment.as_ref().is_some_and(|any| any.is::<Self>())
    }
}

pub(crate) struct Replication {
    pub(crate) runtime: Handle,
    thread: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
    replicators: RwLock<HashMap<String, Arc<Replicator>>>,
    rounds: Arc<Rounds<Replicator>>,
    roles: Roles,
    known: KnownNodes,
    has_started: AtomicBool,
    /// Counts the changes to tenants and users.
    pub(crate) roster_version: watch::Sender<u64>,
}

impl Replication {
    /// `dir` is `None` for a server that opens no tenant of the daemon's.
    pub(crate) fn new(dir: Option<&Path>) -> io::Result<Arc<Self>> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_name("copy").build()?;
        let (handle, roles, (stop, stopped)) = (
            runtime.handle().clone(),
            dir.map(Roles::load).transpose()?.unwrap_or_default(),
            oneshot::channel(),
        );
        let thread = std::thread::Builder::new()
            .name("replication".into())
            .spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Arc::new(Self {
            runtime: handle,
            thread: Mutex::new(Some((stop, thread))),
            replicators: RwLock::default(),
            rounds: Rounds::new(),
            roles,
            known: dir.map(KnownNodes::load).transpose()?.unwrap_or_default(),
            has_started: AtomicBool::new(false),
            roster_version: watch::Sender::new(1),
        }))
    }

    /// Follows the opening of the tenants that there are at the start.
    pub(crate) fn start(self: &Arc<Self>, server: &Arc<Server>) {
        self.has_started.store(true, Relaxed);
        self.runtime.spawn(keep_time(Arc::downgrade(self)));
        if let Some(primary) = server.config().replication.replicaof.clone() {
            self.runtime.spawn(roster::follow(server.clone(), primary));
        }
    }

    /// Gives a tenant its role. Must precede its loading, in which a replica removes no expired key.
    pub(crate) fn open(
        &self,
        server: &Arc<Server>,
        tenant: &Arc<Tenant>,
        config: &Config,
        is_declared: bool,
    ) {
        let stream = Stream::new(tenant.name(), &config.replication, server.engine().script_finder(tenant));
        tenant.set_consumer(Targets::REPLICAS, stream.clone(), false);
        let host = TenantHost::new(server.clone(), tenant.clone());
        let replicator = Replicator::new(host, stream, self.runtime.clone());
        let role = self.roles.get(tenant.name()).or_else(|| {
            let primary = config.replication.replicaof.clone()?;
            // `--replicaof` reaches neither a node that has left that primary, nor a tenant that is made here.
            let is_own = server.config().replication.replicaof.as_ref() != Some(&primary);
            let follows =
                is_own || (is_declared || !self.has_started.load(Relaxed)) && self.roles.may_follow(&primary);
            let role = if follows { Role::Replica(primary) } else { Role::Primary };
            if let Err(error) = self.roles.store([tenant.name()], Some(&role)) {
                tracing::error!(tenant = tenant.name(), "cannot store the role: {error}");
            }
            Some(role)
        });
        if let Some(role @ Role::Replica(_)) = role {
            tenant.set_replica(true);
            replicator.begin_change().expect("nobody else has it yet").take_role(role);
        }
        self.rounds.waker(Arc::downgrade(&replicator)).wake();
        self.replicators.write().insert(tenant.name().into(), replicator);
    }

    /// Notes a node that may be sent any tenant's `masterauth`.
    pub(crate) fn vouch_for(self: &Arc<Self>, node: &Address) {
        if self.known.add(node) {
            let replication = self.clone();
            self.runtime.spawn_blocking(move || replication.known.store());
        }
    }

    /// Whether a user of this tenant who has `failover`, and is no operator, may name `primary`.
    pub(crate) fn may_name(&self, server: &Server, replicator: &Replicator, primary: &Address) -> bool {
        let peers = server.config().replication_peers.clone();
        if !peers.is_empty() {
            return peers.contains(primary);
        }
        let settings = replicator.settings();
        let name = if settings.user.is_empty() { DEFAULT } else { &settings.user };
        let is_own_login = server.roster().user(name.as_bytes()).is_some_and(|user| {
            Arc::ptr_eq(user.tenant(), &replicator.host().tenant) && !user.profile().is_operator()
        });
        settings.password.is_empty()
            || is_own_login
            || settings.replicaof.as_ref() == Some(primary)
            || self.known.contains(primary)
    }

    /// `None` once the tenant has been dropped.
    pub(crate) fn of(&self, tenant: &Tenant) -> Option<Arc<Replicator>> {
        self.named(tenant.name()).filter(|replicator| std::ptr::eq(&*replicator.host().tenant, tenant))
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<Replicator>> {
        self.replicators.read().get(name).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Replicator>> {
        self.replicators.read().values().cloned().collect()
    }

    /// Ends a dropped tenant's links, and removes its role.
    pub(crate) fn forget(&self, name: &str) -> io::Result<()> {
        let replicator = self.replicators.write().remove(name);
        replicator.into_iter().for_each(|replicator| replicator.close());
        self.roles.store([name], None)
    }

    /// Takes a connection that has ended, if it asked for a stream. `adopt` is called on the thread that serves it.
    pub(crate) fn take_over<S: AsyncRead + AsyncWrite + Send + Unpin>(
        &self,
        mut session: Box<Session>,
        adopt: impl FnOnce() -> io::Result<S> + Send + 'static,
    ) {
        let Some(Ok(enlistment)) = session.caller.attachment.take().map(|any| any.downcast::<Enlistment>())
        else {
            return;
        };
        self.runtime.spawn(async move {
            let (Enlistment { replicator, peer, request }, client) =
                (*enlistment, session.caller.client.clone());
            let Ok(socket) = adopt() else { return };
            tokio::select! {
                biased;
                () = poll_fn(|context| client.poll_attention(context, false)) => {}
                () = replicator.serve(socket, peer, request) => {}
            }
            drop(session);
        });
    }

    /// Ends every link.
    pub(crate) fn close(&self) {
        self.all().iter().for_each(|replicator| replicator.close());
    }

    /// Waits for whatever still needs the engine.
    pub(crate) fn stop(&self) {
        if let Some((stop, thread)) = self.thread.lock().take() {
            drop(stop);
            thread.join().expect("the thread does not panic");
        }
    }
}

async fn keep_time(replication: Weak<Replication>) {
    loop {
        tokio::time::sleep(TICK).await;
        let Some(replication) = replication.upgrade() else { return };
        replication.rounds.tick(|replicator, waker| replicator.tick(waker).then_some(TICK));
    }
}
