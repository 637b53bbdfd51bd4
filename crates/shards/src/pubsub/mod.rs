//! A tenant's channels and their subscribers.

mod handlers;
mod outbox;

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use commands::glob;
pub(crate) use handlers::commands;
use keyspace::Db;
pub(crate) use outbox::{Outbox, Outgoing};

use crate::client::Client;
use crate::tenant::Tenant;

/// Matching that could take more than this, at its worst, gives way to others as it goes.
const MAX_LOCKED_MATCH_STEPS: usize = 1 << 24;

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
pub(crate) struct Channels {
    by_scope: [AHashMap<Box<[u8]>, Subscribers>; 3],
    /// The length of the pattern of every subscription to one.
    pattern_bytes: usize,
}

impl Channels {
    fn of(&self, scope: Scope) -> &AHashMap<Box<[u8]>, Subscribers> {
        &self.by_scope[scope as usize]
    }

    fn add(&mut self, scope: Scope, name: &[u8], client: &Arc<Client>) {
        self.pattern_bytes += if scope == Scope::Pattern { name.len() } else { 0 };
        self.by_scope[scope as usize].entry(name.into()).or_default().insert(client.id, client.clone());
    }

    fn remove(&mut self, scope: Scope, name: &[u8], client: &Client) {
        self.pattern_bytes -= if scope == Scope::Pattern { name.len() } else { 0 };
        let names = &mut self.by_scope[scope as usize];
        if let Some(subscribers) = names.get_mut(name) {
            subscribers.remove(&client.id);
            if subscribers.is_empty() {
                names.remove(name);
            }
        }
    }
}

impl Tenant {
    /// A copy of the names that have a subscriber, so that slow work on them holds no lock.
    fn subscribed_names(&self, scope: Scope) -> Vec<Box<[u8]>> {
        self.channels.read().of(scope).keys().cloned().collect()
    }

    /// Visits who hears a message on `channel`: groups of subscribers, with the pattern that they gave, if any.
    fn for_audience(
        &self,
        db: &Db,
        scope: Scope,
        channel: &[u8],
        mut visit: impl FnMut(Option<&[u8]>, &Subscribers),
    ) {
        let (mut channels, mut matched) = (self.channels.read(), None);
        if scope == Scope::Channel
            && channels.pattern_bytes.saturating_mul(channel.len()) > MAX_LOCKED_MATCH_STEPS
        {
            drop(channels);
            let patterns = self.subscribed_names(Scope::Pattern).into_iter();
            let patterns = patterns.filter(|pattern| glob::matches_giving_way(db, pattern, channel));
            matched = Some(patterns.collect::<AHashSet<_>>());
            channels = self.channels.read();
        }
        if let Some(subscribers) = channels.of(scope).get(channel) {
            visit(None, subscribers);
        }
        for (pattern, subscribers) in
            channels.of(Scope::Pattern).iter().take_while(|_| scope == Scope::Channel)
        {
            if matched
                .as_ref()
                .map_or_else(|| glob::matches(pattern, channel), |matched| matched.contains(pattern))
            {
                visit(Some(pattern), subscribers);
            }
        }
    }

    /// How many channels, patterns and shard channels have a subscriber.
    pub fn channel_counts(&self) -> [usize; 3] {
        self.channels.read().by_scope.each_ref().map(|names| names.len())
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
            tenant.channels.write().add(scope, name, client);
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
