//! One tenant as replication sees it: its engine, its files and the network.

use std::future::poll_fn;
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;

use keyspace::{Batch, Trouble};
use replication::{Address, Applier, FullCopy, Host, Role};
use shards::{Follower, Pause, PauseCause, Tenant};
use storage::Loaded;
use tokio::net::TcpStream;

use crate::persistence::Store;
use crate::server::Server;
use crate::tenancy::DEFAULT;
use crate::transport::Stream;

pub(crate) struct TenantHost {
    server: Arc<Server>,
    pub(crate) tenant: Arc<Tenant>,
}

/// Opens every connection that a replica makes.
pub(super) async fn connect(server: &Server, primary: &Address) -> io::Result<Stream> {
    let socket = TcpStream::connect((&*primary.host, primary.port)).await?;
    socket.set_nodelay(true)?;
    let connector = server.tls.read().connector.clone();
    match connector {
        Some(connector) => connector.connect(&primary.host, socket).await,
        None => Ok(Stream::Plain(socket)),
    }
}

impl TenantHost {
    pub(super) fn new(server: Arc<Server>, tenant: Arc<Tenant>) -> Self {
        Self { server, tenant }
    }

    fn store(&self) -> io::Result<Arc<Store>> {
        self.server
            .persistence
            .store(&self.tenant)
            .ok_or_else(|| io::Error::other("the tenant has been dropped"))
    }
}

impl Host for TenantHost {
    type Socket = Stream;
    type Applier = Link;
    type Loaded = storage::Contents;

    fn tenant_name(&self) -> &str {
        self.tenant.name()
    }

    fn is_loaded(&self) -> bool {
        self.store().is_ok_and(|store| store.is_loaded())
    }

    fn port(&self) -> u16 {
        let own = self
            .server
            .roster()
            .member(self.tenant.name())
            .and_then(|member| Some(member.door.as_ref()?.port));
        let config = self.server.config();
        config.tls.announced_port().or(own).unwrap_or(config.port)
    }

    /// What all tenants share, a login or `--replicaof`, must not bring one tenant another's data.
    fn may_copy(&self, primary: &Address, name: &str) -> bool {
        let own =
            self.server.roster().member(self.tenant.name()).map(|member| member.config.replication.clone());
        let shared = self.server.config().replication.clone();
        let has_own_login =
            own.is_some_and(|own| (own.user, own.password) != (shared.user, shared.password.clone()));
        let is_asked_for = shared.password.is_empty() && shared.replicaof.as_ref() != Some(primary);
        [name, DEFAULT].contains(&self.tenant.name()) || has_own_login || is_asked_for
    }

    async fn connect(&self, primary: &Address) -> io::Result<Self::Socket> {
        connect(&self.server, primary).await
    }

    async fn make_copy(&self) -> io::Result<FullCopy> {
        self.store()?.request_copy().await.map_err(|_| io::Error::other("its snapshot was not saved"))
    }

    fn load(&self, file: &mut dyn BufRead) -> io::Result<Self::Loaded> {
        let mut loaded = Loaded::empty(self.tenant.router(), self.tenant.settings().data);
        loaded.read_rdb(file, Path::new("the full copy"), &|_| true).map_err(io::Error::other)?;
        Ok(loaded.into())
    }

    fn install(&self, contents: Self::Loaded) -> io::Result<u8> {
        let database = contents.stream_database;
        self.store()?.replace(contents).map(|()| database)
    }

    async fn applier(&self, primary: &Address) -> Link {
        let address = format!("{}:{}", primary.host, primary.port);
        Link(Follower::new(self.server.engine().clone(), self.tenant.clone(), address).await)
    }

    fn set_lacks_replicas(&self, lacks: bool) {
        self.tenant.set_lacks_replicas(lacks);
    }

    fn pause_writes(&self, pauses: bool) {
        self.tenant.set_pause(PauseCause::Failover, pauses.then_some(Pause::OF_WRITES));
    }

    fn store_role(&self, role: &Role) -> io::Result<()> {
        self.server.replication.roles.store([self.tenant.name()], Some(role))
    }

    fn switch_role(&self, decide: impl FnOnce() -> Option<bool> + Send + 'static) -> bool {
        self.server.engine().switch_role(&self.tenant, decide)
    }

    fn end_stream(&self, agrees: impl FnOnce() -> bool + Send + 'static) {
        self.server.engine().end_stream(&self.tenant, agrees);
    }
}

pub(crate) struct Link(Follower);

impl Applier for Link {
    async fn apply<B: Batch>(&mut self, batch: B) -> (B, Result<(), Trouble>) {
        self.0.apply(batch).await
    }

    async fn secure(&mut self) {
        poll_fn(|context| self.0.caller().poll_output_safe(context)).await;
    }

    async fn killed(&mut self) {
        poll_fn(|context| self.0.caller().client.poll_attention(context, false)).await;
    }
}
