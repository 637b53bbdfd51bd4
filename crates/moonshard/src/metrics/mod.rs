//! The Prometheus exposition. Shards count in cells of their own, which a scrape only reads: it takes no
//! slice, sends no shard a message, and holds each lock for no longer than it takes to copy one tenant's figures.

mod busiest;
mod page;
mod process;
mod scripts;
mod shards;
mod tenants;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use ::shards::Tenant;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use self::busiest::Busiest;
use self::page::Page;
use self::shards::Loads;
use crate::server::Server;

/// By tenant's name. A tenant that is dropped and made again starts afresh.
type Rankings = HashMap<String, (Weak<Tenant>, Busiest)>;

pub(crate) struct Metrics {
    server: Arc<Server>,
    /// Its lock also keeps scrapes to one thread, however many ask.
    rankings: Arc<Mutex<Rankings>>,
}

impl Metrics {
    pub(crate) fn new(server: Arc<Server>) -> Self {
        Self { server, rankings: Arc::default() }
    }

    /// Whether a request with this `Authorization` header may scrape.
    pub(crate) fn admits(&self, authorization: Option<&[u8]>) -> bool {
        let expected = &self.server.config().metrics_token;
        let (scheme, given) = authorization.and_then(|header| header.split_at_checked(7)).unwrap_or_default();
        // Digests are compared, so that not even the length shows.
        let is_right = Sha256::digest(expected).ct_eq(&Sha256::digest(given.trim_ascii()));
        expected.is_empty() || scheme.eq_ignore_ascii_case(b"bearer ") && is_right.into()
    }

    /// Renders on a thread of its own, so that new connections and health checks do not wait for it.
    pub(crate) async fn scrape(&self) -> String {
        let (server, mut rankings) = (self.server.clone(), self.rankings.clone().lock_owned().await);
        tokio::task::spawn_blocking(move || render(&server, &mut rankings)).await.unwrap_or_default()
    }
}

/// Each scrape starts from an empty page, so that a series lasts no longer than what it describes.
fn render(server: &Server, rankings: &mut Rankings) -> String {
    let (engine, mut page) = (server.engine(), Page::default());
    let (mut loads, mut earlier) = (Loads::new(engine), std::mem::take(rankings));
    for tenant in engine.tenants() {
        let (totals, runs, identity) = (tenant.totals(), tenant.running_scripts(), Arc::downgrade(&tenant));
        let ranking = earlier.remove(tenant.name()).filter(|(ranked, _)| ranked.ptr_eq(&identity));
        let mut busiest = ranking.map(|(_, busiest)| busiest).unwrap_or_default();
        tenants::write(&mut page, server, &tenant, &totals);
        scripts::write(&mut page, engine, &tenant, &totals, &mut busiest);
        scripts::write_oldest_run(&mut page, &tenant, &runs);
        loads.include(&tenant, &runs);
        rankings.insert(tenant.name().into(), (identity, busiest));
    }
    loads.write(&mut page, engine);
    process::write(&mut page, server, rankings.len());
    page.finish()
}
