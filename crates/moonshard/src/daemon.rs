//! Starts the engine and the listeners, and stops them again.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use shards::Engine;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::config::{Config, ConfigError};
use crate::drain::Phase;
use crate::listener::Doorman;
use crate::metrics::Metrics;
use crate::persistence::Persistence;
use crate::replicating::Replication;
use crate::server::Server;
use crate::tenancy::Plan;
use crate::transport;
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

/// A request to stop.
#[derive(Default)]
pub(crate) struct Stop {
    /// Whether to save snapshots, if that is not left to the settings.
    pub(crate) saves: Option<bool>,
    /// Stop even if a snapshot fails.
    pub(crate) is_forced: bool,
    /// Told if the daemon goes on.
    pub(crate) refusal: Option<oneshot::Sender<()>>,
}

pub struct Daemon {
    /// Accepts connections and serves HTTP, on the thread that calls [`Self::run`].
    runtime: Runtime,
    server: Arc<Server>,
    engine: Arc<Engine>,
    signals: [Signal; 3],
    stops: mpsc::UnboundedReceiver<Stop>,
}

impl Daemon {
    /// Binds the ports and starts the shard threads.
    pub fn start(mut config: Config) -> Result<Self, StartError> {
        let plan = Plan::new(config.clone());
        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let signals = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
        ];
        // Once caught, a limit on the size of files is an error like a full disk, and no longer ends the process.
        drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
        let persistence = Persistence::start(&config.dir, config.shards)?;

        let (shutdown, stops) = mpsc::unbounded_channel();
        let server = Arc::new(Server::new(
            config.clone(),
            plan,
            persistence.clone(),
            Replication::new(Some(&config.dir))?,
            shutdown,
        ));
        let engine = Engine::start(config.shards, admin::commands(&server))?;
        let doorman = server.doorman.get_or_init(|| Arc::new(Doorman::new(server.clone(), engine.clone())));
        server.start_tenants()?;
        // Only now is it known that every user has a password, if one is needed.
        let mut listeners = Vec::new();
        for address in config.bind.clone() {
            listeners.push(("listening", transport::bind(address, &mut config.port, "port")?));
            if let Some(port) = &mut config.tls.port {
                listeners.push(("TLS", transport::bind(address, port, "tls-port")?));
            }
        }
        let http_listener = transport::bind(config.metrics_bind, &mut config.metrics_port, "metrics-port")?;
        server.set_config(config.clone());
        server.replication.start(&server);
        persistence.await_quick_loads();
        runtime.spawn(server.clone().clear_lobby());
        tracing::info!("moonshard {} with {} shards", crate::VERSION, config.shards);
        for (kind, listener) in listeners {
            tracing::info!("{kind} on {}", listener.local_addr()?);
            runtime.spawn(doorman.clone().admit_from(listener));
        }
        tracing::info!("metrics on http://{}/metrics", http_listener.local_addr()?);
        runtime.spawn(http::serve(http_listener, Arc::new(Metrics::new(server.clone())), server.clone()));
        runtime.spawn(crate::allocator::return_spare_pages(engine.clone()));
        drop(entered);
        Ok(Self { runtime, server, engine, signals, stops })
    }

    pub fn port(&self) -> u16 {
        self.server.config().port
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Serves until `SHUTDOWN`, SIGINT or the end of a drain. Returns whether every journal was closed whole.
    pub fn run(self) -> bool {
        let Self { runtime, server, engine, signals: [mut terminate, mut interrupt, mut hangup], mut stops } =
            self;
        let _limit = runtime.block_on(async {
            let mut draining = JoinSet::new();
            loop {
                let (cause, Stop { saves, is_forced, refusal }) = tokio::select! {
                    Some(stop) = stops.recv() => ("SHUTDOWN", stop),
                    Some(_) = draining.join_next() => ("SIGTERM", Stop::default()),
                    _ = terminate.recv() => if draining.is_empty() {
                        tracing::info!("draining on SIGTERM");
                        draining.spawn(server.clone().drain());
                        continue;
                    } else {
                        ("a second SIGTERM", Stop::default())
                    },
                    _ = interrupt.recv() => ("SIGINT", Stop::default()),
                    _ = hangup.recv() => {
                        let server = server.clone();
                        tokio::task::spawn_blocking(move || server.reload());
                        continue;
                    }
                };
                let follows_sigterm = server.drain.has_reached(Phase::Unready) || !draining.is_empty();
                draining.shutdown().await;
                let limit = follows_sigterm.then(|| server.limit_last_save());
                tracing::info!("stopping on {cause}");
                if !server.drain.has_reached(Phase::Unready) {
                    server.enter(Phase::Unready);
                }
                let (persistence, engine) = (server.persistence.clone(), engine.clone());
                let save = move || persistence.save_for_stop(&engine, saves, is_forced);
                if tokio::task::spawn_blocking(save).await.expect("saving does not panic") {
                    break limit;
                }
                tracing::error!(
                    "not stopping, since a snapshot has failed; SHUTDOWN NOSAVE stops regardless"
                );
                server.enter(Phase::Serving);
                refusal.into_iter().for_each(|refusal| _ = refusal.send(()));
            }
        });
        drop(runtime);
        server.replication.close();
        let is_whole = server.persistence.close();
        server.replication.stop();
        engine.stop();
        is_whole
    }
}

fn raise_open_file_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
