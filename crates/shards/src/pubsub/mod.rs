//! A tenant's channels and their subscribers.

mod delivery;
mod handlers;
mod outbox;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashSet;
pub(crate) use handlers::commands;
pub(crate) use outbox::{Outbox, Outgoing};

use crate::client::Client;
use crate::tenant::Tenant;

/// The three kinds of subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Channel,
    Pattern,
    ShardChannel,
}

impl Scope {
    const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// What this kind calls a `subscribe`, an `unsubscribe` or a `message`.
    fn word(self, words: [&'static str; 3]) -> &'static str {
        words[self as usize]
    }
}

/// Ordered, as the names are, so that a walk can let go of the lock and find its place again.
type Subscribers = BTreeMap<u64, Arc<Client>>;

#[derive(Default)]
pub(crate) struct Channels([BTreeMap<Arc<[u8]>, Subscribers>; 3]);

impl Channels {
    fn of(&self, scope: Scope) -> &BTreeMap<Arc<[u8]>, Subscribers> {
        &self.0[scope as usize]
    }

    fn remove(&mut self, scope: Scope, name: &[u8], client: &Client) {
        let names = &mut self.0[scope as usize];
        if let Some(subscribers) = names.get_mut(name) {
            subscribers.remove(&client.id);
            if subscribers.is_empty() {
                names.remove(name);
            }
        }
    }
}

impl Tenant {
    /// How many channels, patterns and shard channels have a subscriber.
    pub fn channel_counts(&self) -> [usize; 3] {
        self.channels.read().0.each_ref().map(|names| names.len())
    }
}

/// One connection's subscriptions.
#[derive(Default)]
pub(crate) struct Subscriptions {
    names: [AHashSet<Box<[u8]>>; 3],
    /// Roughly what they take, here and in the tenant. Zero when there are none.
    bytes: usize,
}

fn cost_bytes(name: &[u8]) -> usize {
    2 * name.len() + 384
}

impl Subscriptions {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn counts(&self) -> [usize; 3] {
        self.names.each_ref().map(|names| names.len())
    }

    fn add(&mut self, tenant: &Tenant, client: &Arc<Client>, scope: Scope, name: &[u8]) {
        if self.names[scope as usize].insert(name.into()) {
            self.bytes += cost_bytes(name);
            tenant.channels.write().0[scope as usize]
                .entry(name.into())
                .or_default()
                .insert(client.id, client.clone());
        }
    }

    fn remove(&mut self, tenant: &Tenant, client: &Client, scope: Scope, name: &[u8]) {
        if self.names[scope as usize].remove(name) {
            self.bytes -= cost_bytes(name);
            tenant.channels.write().remove(scope, name, client);
        }
    }

    pub(crate) fn clear(&mut self, tenant: &Tenant, client: &Client, pace: impl Fn()) {
        if !self.is_empty() {
            for (scope, names) in Scope::ALL.into_iter().zip(std::mem::take(self).names) {
                for name in names {
                    tenant.channels.write().remove(scope, &name, client);
                    pace();
                }
            }
        }
    }
}
