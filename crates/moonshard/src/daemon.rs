//! Starts the engine and the listeners, and stops them again.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use shards::Engine;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Config, ConfigError};
use crate::listener::{self, Doorman};
use crate::metrics::Metrics;
use crate::server::Server;
use crate::tenancy::lifecycle;
use crate::{admin, http};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot listen on {address} ({setting}): {source}")]
    Listen { address: SocketAddr, setting: &'static str, source: io::Error },
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

pub struct Daemon {
    /// Accepts connections and serves HTTP, on the thread that calls [`Self::run`].
    runtime: Runtime,
    server: Arc<Server>,
    engine: Arc<Engine>,
    signals: [Signal; 2],
}

impl Daemon {
    /// Binds the ports and starts the shard threads.
    pub fn start(mut config: Config) -> Result<Self, StartError> {
        config.check()?;
        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let mut listeners = Vec::new();
        for address in config.bind.clone() {
            listeners.push(listener::bind(address, &mut config.port, "port")?);
        }
        let http_listener = listener::bind(config.metrics_bind, &mut config.metrics_port, "metrics-port")?;

        let server = Arc::new(Server::new(config.clone()));
        let engine = Engine::start(config.shards, admin::commands(&server))?;
        let tenant = lifecycle::open(&engine, "default", &config);
        let doorman = Arc::new(Doorman::new(server.clone(), engine.clone(), tenant));
        tracing::info!("moonshard {} with {} shards", crate::VERSION, config.shards);
        for listener in listeners {
            tracing::info!("listening on {}", listener.local_addr()?);
            runtime.spawn(doorman.clone().admit_from(listener));
        }
        tracing::info!("metrics on http://{}/metrics", http_listener.local_addr()?);
        runtime.spawn(http::serve(http_listener, Arc::new(Metrics::new(engine.clone()))));
        drop(entered);
        Ok(Self { runtime, server, engine, signals })
    }

    pub fn port(&self) -> u16 {
        self.server.config().port
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Serves until `SHUTDOWN`, SIGTERM or SIGINT.
    pub fn run(self) {
        let Self { runtime, server, engine, signals: [mut terminate, mut interrupt] } = self;
        let cause = runtime.block_on(async {
            tokio::select! {
                () = server.shutdown.notified() => "SHUTDOWN",
                _ = terminate.recv() => "SIGTERM",
                _ = interrupt.recv() => "SIGINT",
            }
        });
        tracing::info!("stopping on {cause}");
        drop(runtime);
        engine.stop();
    }
}

fn raise_open_file_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
