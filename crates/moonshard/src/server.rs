//! What the connections and the admin commands of one daemon share.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use resp::Limits;
use shards::{Engine, Moment};
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Config;
use crate::daemon::Stop;
use crate::drain::Drain;
use crate::failed_logins::FailedLogins;
use crate::listener::Doorman;
use crate::persistence::Persistence;
use crate::replicating::Replication;
use crate::tenancy::{Plan, Roster};
use crate::transport::tls::Tls;

pub(crate) struct Server {
    /// The daemon's settings, and the defaults for its tenants.
    config: RwLock<Config>,
    /// Held for the whole of a change to settings, tenants or users.
    pub(crate) plan: Mutex<Plan>,
    /// Held only briefly, and never by a fiber that may be suspended.
    pub(crate) roster: RwLock<Roster>,
    pub(crate) failed_logins: FailedLogins,
    pub(crate) doorman: OnceLock<Arc<Doorman>>,
    /// Copies of two settings, which every read from a socket needs.
    bulk_bytes: AtomicUsize,
    request_bytes: AtomicUsize,
    pub(crate) tls: RwLock<Tls>,
    pub(crate) drain: Drain,
    pub(crate) started: Moment,
    pub(crate) run_id: String,
    pub(crate) rejected_connections: AtomicU64,
    /// A connection has at most one request here.
    pub(crate) shutdown: UnboundedSender<Stop>,
    pub(crate) persistence: Arc<Persistence>,
    pub(crate) replication: Arc<Replication>,
}

impl Server {
    pub(crate) fn new(
        config: Config,
        plan: Plan,
        persistence: Arc<Persistence>,
        replication: Arc<Replication>,
        shutdown: UnboundedSender<Stop>,
    ) -> Self {
        Self {
            bulk_bytes: config.tenant.data.proto_max_bulk_len.into(),
            request_bytes: config.client_query_buffer_limit.into(),
            config: RwLock::new(config),
            plan: Mutex::new(plan),
            roster: RwLock::default(),
            failed_logins: FailedLogins::default(),
            doorman: OnceLock::new(),
            tls: RwLock::default(),
            drain: Drain::default(),
            started: Moment::now(),
            run_id: hex::encode(std::array::from_fn::<_, 20, _>(|_| fastrand::u8(..))),
            rejected_connections: AtomicU64::new(0),
            shutdown,
            persistence,
            replication,
        }
    }

    pub(crate) fn config(&self) -> RwLockReadGuard<'_, Config> {
        self.config.read()
    }

    pub(crate) fn set_config(&self, config: Config) {
        self.bulk_bytes.store(config.tenant.data.proto_max_bulk_len, Relaxed);
        self.request_bytes.store(config.client_query_buffer_limit, Relaxed);
        *self.config.write() = config;
    }

    pub(crate) fn roster(&self) -> RwLockReadGuard<'_, Roster> {
        self.roster.read()
    }

    pub(crate) fn doorman(&self) -> &Arc<Doorman> {
        self.doorman.get().expect("it is set before there is any tenant")
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.doorman().engine
    }

    #[inline]
    pub(crate) fn limits(&self, authenticated: bool) -> Limits {
        Limits {
            bulk_bytes: self.bulk_bytes.load(Relaxed),
            request_bytes: self.request_bytes.load(Relaxed),
            authenticated,
        }
    }
}
