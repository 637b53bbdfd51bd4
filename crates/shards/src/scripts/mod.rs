//! Scripts and functions, as far as they concern slices, time and undo.

mod call;
mod control;
mod functions;
mod host;
mod preload;
mod registry;
mod repeat;
mod runs;
mod sources;
mod trace;
mod warden;
mod workshop;

pub use functions::RestorePolicy;
pub(crate) use preload::Preloaded;
pub use preload::{Checker, NamedScript};
pub(crate) use repeat::SentScripts;
pub(crate) use runs::{Run, Runs};
pub(crate) use sources::{compile, sources};
pub use trace::{Step, Trace};
pub(crate) use warden::Warden;
pub(crate) use workshop::Workshop;

use crate::table::Row;

pub(crate) fn commands() -> Vec<Row> {
    [call::commands(), registry::commands(), functions::commands(), control::commands()]
        .into_iter()
        .flatten()
        .collect()
}
