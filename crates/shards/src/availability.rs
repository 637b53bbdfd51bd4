//! Whether a tenant serves its data, and what its clients may do while it does not.

use std::sync::Arc;

use commands::flags::*;
use commands::{Group, Spec};

use crate::executor::{Halt, Outcome};
use crate::tenant::Tenant;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    Loading,
    /// With the error line that says why.
    Offline(Arc<str>),
}

impl Unavailable {
    pub fn line(&self) -> &str {
        match self {
            Self::Loading => "LOADING Redis is loading the dataset in memory",
            Self::Offline(line) => line,
        }
    }

    /// Lets through only what is about connections and the server.
    #[cold]
    pub(crate) fn admit(&self, spec: &Spec) -> Outcome {
        let is_about_server = matches!(spec.group, Group::Connection | Group::Server | Group::PubSub)
            && !spec.flags.intersects(READ | WRITE | ALL_SLICES)
            && spec.name != "ping";
        if is_about_server || matches!(spec.name, "multi" | "discard" | "unwatch") {
            return Ok(());
        }
        Err(Halt::Refused(self.line().to_owned().into()))
    }
}

impl Tenant {
    pub fn set_unavailable(&self, unavailable: Option<Unavailable>) {
        self.update(|state| state.unavailable = unavailable);
    }
}
