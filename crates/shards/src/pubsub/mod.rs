//! A tenant's channels and their subscribers.

mod handlers;
mod outbox;

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use commands::glob;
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

type Subscribers = AHashMap<u64, Arc<Client>>;

#[derive(Default)]
pub(crate) struct Channels([AHashMap<Box<[u8]>, Subscribers>; 3]);

impl Channels {
    fn of(&self, scope: Scope) -> &AHashMap<Box<[u8]>, Subscribers> {
        &self.0[scope as usize]
    }

    /// Who hears a message on `channel`: groups of subscribers, with the pattern that they gave, if any.
    fn audience(&self, scope: Scope, channel: &[u8]) -> impl Iterator<Item = (Option<&[u8]>, &Subscribers)> {
        let patterns = (scope == Scope::Channel).then(|| self.of(Scope::Pattern)).into_iter().flatten();
        let matching = patterns.filter(move |(pattern, _)| glob::matches(pattern, channel));
        let direct = self.of(scope).get(channel).map(|subscribers| (None, subscribers));
        direct.into_iter().chain(matching.map(|(pattern, subscribers)| (Some(&**pattern), subscribers)))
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
    2 * name.len() + 256
}

impl Subscriptions {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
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

    pub(crate) fn clear(&mut self, tenant: &Tenant, client: &Client) {
        if !self.is_empty() {
            for (scope, names) in Scope::ALL.into_iter().zip(std::mem::take(self).names) {
                names.iter().for_each(|name| tenant.channels.write().remove(scope, name, client));
            }
        }
    }
}
