//! Runs requests on shard threads. Knows nothing of sockets or file formats.
//!
//! An [`Engine`] starts one [`Shard`] thread per core, and each owns one slice of every [`Tenant`].
//! A connection hands its [`Session`] to [`Shard::serve`], which runs the ready requests in place
//! on borrowed slices, or else sends the session to the inbox of a slice's owner.
//!
//! | Module | Job |
//! |---|---|
//! | `schedule` | Who runs where and when: the slice lock, inboxes, lanes, fair turns, fibers |
//! | `access`, `quota` | Users and their rights, and the bounds on each tenant |
//! | `agenda` | Which tenants have periodic work due |
//! | `executor`, `pauses` | One request from admission to commit, and what holds it back |
//! | `scripts` | `EVAL`, `FCALL` and their limits, and stopping them |
//! | `transaction`, `watch`, `blocking`, `pubsub` | The commands that outlast one request |
//! | `role`, `follower` | Being a replica: refusing writes, and applying the primary's |
//! | `consumers`, `gate`, `dataset`, `availability` | What the journal and replication are built on |
//! | `stats`, `histogram`, `figures` | What is counted, and how other threads read it |

pub mod access;
mod agenda;
mod availability;
mod blocking;
mod client;
mod clock;
mod consumers;
mod dataset;
mod engine;
mod executor;
mod figures;
mod follower;
mod gate;
mod histogram;
mod interest;
mod local;
mod monitor;
mod pauses;
mod pubsub;
mod quota;
mod role;
mod schedule;
mod scripts;
mod session;
mod settings;
mod shard;
mod slice_cell;
mod slowlog;
mod stats;
mod table;
mod tenant;
mod transaction;
mod watch;

pub use agenda::Agenda;
pub use availability::Unavailable;
pub use client::{Activity, Client, Labels, Link};
pub use clock::Moment;
pub use dataset::Snapshot;
pub use engine::Engine;
pub use executor::{Context, Halt, Outcome};
pub use figures::{RunningScript, ScriptFigures, ShardFigures};
pub use follower::Follower;
pub use histogram::Histogram;
pub use interest::KeyCounts;
pub use pauses::{Pause, PauseCause, Pauses};
pub use quota::{Pool, Quota};
pub use role::DEMOTED;
pub use scripts::{Checker, NamedScript, RestorePolicy, Step, Trace};
pub use session::{Caller, ReplyMode, Session, Wait};
pub use settings::{OutputLimit, Settings};
pub use shard::Shard;
pub use stats::{CommandTotals, Counter, ERROR_KINDS, Totals};
pub use table::{Action, Row, data_rows};
pub use tenant::Tenant;
