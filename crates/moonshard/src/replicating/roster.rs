//! Follows a whole node: asks its primary, as an operator, for each change to its tenants and users.
//!
//! Invariant: a tenant that does not follow that primary is never touched, and once none does, nothing is. So a
//! stale primary cannot undo what is done on a promoted node.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use replication::{Address, Role, Wire};

use super::host::connect;
use crate::server::Server;
use crate::tenancy::{Listing, Refusal};

const RETRY: Duration = Duration::from_millis(250);
/// For a primary that is no moonshard, or a login that is no operator's.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(10);
const MAX_LISTING_BYTES: usize = 256 << 20;

pub(super) async fn follow(server: Arc<Server>, primary: Address) {
    loop {
        let mut delay = RETRY;
        if server.replication.roles.may_follow(&primary) {
            let Err(error) = listen(&server, &primary).await;
            tracing::debug!("no tenants from the primary {primary}: {error}");
            if error.kind() == io::ErrorKind::Unsupported {
                delay = RETRY_AFTER_REFUSAL;
            }
        }
        tokio::time::sleep(delay).await;
    }
}

async fn listen(server: &Arc<Server>, primary: &Address) -> io::Result<Infallible> {
    let (settings, mut version) = (server.config().replication.clone(), 0);
    let mut wire = Wire::open(connect(server, primary), &settings).await?;
    loop {
        let text =
            wire.ask_for_text(&["REPLCONF", "roster", &version.to_string()], MAX_LISTING_BYTES).await?;
        if !server.replication.roles.may_follow(primary) {
            return Err(io::Error::other("no tenant follows it"));
        }
        if !text.is_empty() {
            let listing: Listing = toml::from_str(&text).map_err(io::Error::other)?;
            version = listing.version;
            let (server, primary) = (server.clone(), primary.clone());
            if let Err(Refusal(reason)) =
                tokio::task::spawn_blocking(move || adopt(&server, primary, &listing)).await?
            {
                tracing::error!("cannot take over the primary's tenants and users: {reason}");
                return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
            }
        }
    }
}

fn adopt(server: &Server, primary: Address, listing: &Listing) -> Result<(), Refusal> {
    listing.check()?;
    let (replication, role) = (&server.replication, Role::Replica(primary));
    let is_new = |name: &&str| replication.named(name).is_none() && replication.roles.get(name).is_none();
    let new: Vec<_> = listing.definition.tenants.keys().map(String::as_str).filter(is_new).collect();
    replication.roles.store(new, Some(&role)).map_err(|error| error.to_string())?;
    server.mirror(listing, |name| replication.roles.get(name).as_ref() == Some(&role))
}
