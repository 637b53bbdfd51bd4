//! A tenant's own port. It is bound before a change of tenants is made, so that the change can still fail whole.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::daemon::StartError;
use crate::listener::Doorman;
use crate::transport::bind;

/// The port closes when this is dropped.
pub(crate) struct Door {
    /// Zero for any.
    pub(crate) asked_port: u16,
    pub(crate) port: u16,
    /// Bound, and not yet served.
    listeners: Vec<TcpListener>,
    tasks: JoinSet<()>,
}

impl Door {
    pub(crate) fn bind(doorman: &Doorman, addresses: &[IpAddr], asked_port: u16) -> Result<Self, StartError> {
        let (_entered, mut port) = (doorman.runtime.enter(), asked_port);
        let listeners = addresses.iter().map(|&ip| bind(ip, &mut port, "port")).collect::<Result<_, _>>()?;
        Ok(Self { asked_port, port, listeners, tasks: JoinSet::new() })
    }

    pub(crate) fn open(&mut self, doorman: &Arc<Doorman>, tenant: &str) {
        tracing::info!("tenant {tenant} has port {}", self.port);
        for listener in self.listeners.drain(..) {
            self.tasks.spawn_on(doorman.clone().admit_from(listener), &doorman.runtime);
        }
    }
}
