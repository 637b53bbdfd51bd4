//! Both ends of Redis's replication protocol, for one tenant at a time. Knows nothing of Lua or of the
//! engine: it reaches the tenant through a [`Host`].
//!
//! | Module | Job |
//! |---|---|
//! | `stream`, `backlog`, `record`, `script_cache` | Turns commits into one numbered stream of bytes |
//! | `downstream`, `sending` | The replicas of this node, and sending to one |
//! | `following`, `copy`, `inbox` | The link to a primary, its full copy, and its stream |
//! | `replicator`, `failover`, `status` | The tenant's role, and changes to it |

mod backlog;
mod copy;
mod downstream;
mod failover;
mod following;
mod host;
mod inbox;
mod record;
mod replicator;
mod script_cache;
mod sending;
mod settings;
mod status;
mod stream;
mod wire;

pub use downstream::{Peer, Phase};
pub use failover::{FailoverPlan, FailoverState};
pub use host::{Applier, FullCopy, Host};
pub use replicator::{Change, Replicator, Role};
pub use sending::Request;
pub use settings::{Address, Peers, Settings};
pub use status::{LinkState, ReplicaStatus, Status, UpstreamStatus};
pub use stream::Stream;
pub use wire::Wire;

/// The capability by which one moonshard knows another.
pub const OWN_CAPABILITY: &str = "moonshard";
