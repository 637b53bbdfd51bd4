//! An engine with all of the daemon's commands, but with no port, no folder and no tenant, for tools.

use std::io;
use std::sync::Arc;

use shards::Engine;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use crate::admin;
use crate::config::Config;
use crate::listener::Doorman;
use crate::persistence::Persistence;
use crate::replicating::Replication;
use crate::server::Server;
use crate::tenancy::Plan;

pub(crate) struct Offline {
    pub(crate) server: Arc<Server>,
    _runtime: Runtime,
}

impl Offline {
    pub(crate) fn start(config: Config) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let (shards, plan, (shutdown, _)) =
            (config.shards, Plan::new(config.clone()), mpsc::unbounded_channel());
        let server = Arc::new(Server::new(
            config,
            plan,
            Persistence::without_folder()?,
            Replication::new(None)?,
            shutdown,
        ));
        let engine = Engine::start(shards, admin::commands(&server))?;
        runtime.block_on(async { _ = server.doorman.set(Arc::new(Doorman::new(server.clone(), engine))) });
        Ok(Self { server, _runtime: runtime })
    }
}
