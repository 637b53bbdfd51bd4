//! The moonshard daemon: everything between the operating system and the engine in `shards`.
//!
//! | Module | Job |
//! |---|---|
//! | `cli`, `config` | The command line, the TOML file and the table of settings |
//! | `offline`, `script_files`, `saved_text` | An engine for tools, and the files that people write |
//! | `daemon`, `drain`, `server` | Start and shutdown, and what all connections share |
//! | `allocator`, `logging`, `rounds`, `state_file` | The heap, the log, periodic work and small files |
//! | `tenancy` | Which tenants and users there are, and changes to them |
//! | `listener`, `connection`, `login`, `failed_logins` | Sockets, and who is at the other end |
//! | `transport` | Listening sockets, TLS and the PROXY protocol |
//! | `admin` | The commands about connections and the server |
//! | `persistence` | Loading, journals and snapshots, for each tenant |
//! | `replicating` | Roles, streams and links, for each tenant |
//! | `http`, `metrics` | `/metrics`, `/healthz` and `/readyz` |
//! | `top` | `moonshard top`, a client of the daemon |

mod admin;
mod allocator;
mod cli;
pub mod config;
mod connection;
mod daemon;
mod drain;
mod failed_logins;
mod http;
mod listener;
mod logging;
mod login;
mod metrics;
mod offline;
mod persistence;
mod replicating;
mod rounds;
mod saved_text;
mod script_files;
mod server;
mod state_file;
mod tenancy;
mod top;
mod transport;

pub use cli::main;
pub use daemon::{Daemon, StartError};

const VERSION: &str = env!("CARGO_PKG_VERSION");
