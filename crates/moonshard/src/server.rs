//! What the connections and the admin commands of one daemon share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockReadGuard};
use resp::Limits;
use sha2::{Digest, Sha256};
use shards::{Moment, Tenant};
use subtle::ConstantTimeEq;
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Config;
use crate::daemon::Stop;
use crate::persistence::Persistence;
use crate::tenancy::lifecycle;

pub(crate) struct Server {
    config: RwLock<Config>,
    /// Copies of two settings, which every read from a socket needs.
    bulk_bytes: AtomicUsize,
    request_bytes: AtomicUsize,
    pub(crate) started: Moment,
    pub(crate) run_id: String,
    pub(crate) rejected_connections: AtomicU64,
    /// A connection has at most one request here.
    pub(crate) shutdown: UnboundedSender<Stop>,
    pub(crate) persistence: Arc<Persistence>,
}

impl Server {
    pub(crate) fn new(
        config: Config,
        persistence: Arc<Persistence>,
        shutdown: UnboundedSender<Stop>,
    ) -> Self {
        Self {
            bulk_bytes: config.tenant.data.proto_max_bulk_len.into(),
            request_bytes: config.client_query_buffer_limit.into(),
            config: RwLock::new(config),
            started: Moment::now(),
            run_id: hex::encode(std::array::from_fn::<_, 20, _>(|_| fastrand::u8(..))),
            rejected_connections: AtomicU64::new(0),
            shutdown,
            persistence,
        }
    }

    pub(crate) fn config(&self) -> RwLockReadGuard<'_, Config> {
        self.config.read()
    }

    /// Applies all of `change` or, if it fails, none.
    pub(crate) fn reconfigure<E>(
        &self,
        tenant: &Arc<Tenant>,
        change: impl FnOnce(&mut Config) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut config = self.config.write();
        let mut changed = config.clone();
        change(&mut changed)?;
        self.bulk_bytes.store(changed.tenant.data.proto_max_bulk_len, Relaxed);
        self.request_bytes.store(changed.client_query_buffer_limit, Relaxed);
        lifecycle::reconfigure(&self.persistence, tenant, &changed);
        *config = changed;
        Ok(())
    }

    #[inline]
    pub(crate) fn limits(&self, authenticated: bool) -> Limits {
        Limits {
            bulk_bytes: self.bulk_bytes.load(Relaxed),
            request_bytes: self.request_bytes.load(Relaxed),
            authenticated,
        }
    }

    pub(crate) fn has_password(&self) -> bool {
        !self.config().requirepass.is_empty()
    }

    /// Compares digests, in constant time, so that not even the length shows.
    pub(crate) fn accepts_password(&self, given: &[u8]) -> bool {
        let expected = &self.config().requirepass;
        expected.is_empty() || Sha256::digest(expected).ct_eq(&Sha256::digest(given)).into()
    }
}
