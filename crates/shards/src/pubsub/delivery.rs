//! Finds who hears a message, and hands it to them.
//!
//! Invariant: the lock on the channels is held for one short batch at a time, and never while matching a
//! pattern. So a publisher can give way between batches, however many patterns and subscribers there are.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use commands::glob;
use resp::Reply;

use super::Scope;
use crate::client::Client;
use crate::executor::Executor;
use crate::tenant::Tenant;

const NAMES_PER_BATCH: usize = 64;
const DELIVERED_BYTES_PER_BATCH: usize = 32 << 10;
/// What a delivery costs apart from its bytes, as bytes.
const DELIVERY_BYTES: usize = 1024;

impl Tenant {
    /// Visits the channels or patterns that have subscribers, without the lock.
    pub(super) fn for_each_name(&self, scope: Scope, mut visit: impl FnMut(&Arc<[u8]>)) {
        let mut from = Unbounded;
        loop {
            let channels = self.channels.read();
            let names =
                channels.of(scope).range::<Arc<[u8]>, _>((from, Unbounded)).map(|(name, _)| name.clone());
            let mut batch: Vec<_> = names.take(NAMES_PER_BATCH).collect();
            drop(channels);
            batch.iter().for_each(&mut visit);
            let Some(last) = batch.pop().filter(|_| batch.len() + 1 == NAMES_PER_BATCH) else { return };
            from = Excluded(last);
        }
    }

    pub(super) fn subscriber_count(&self, scope: Scope, name: &[u8]) -> usize {
        self.channels.read().of(scope).get(name).map_or(0, |subscribers| subscribers.len())
    }

    /// Closes the connections with a subscription that `is_lost`, given its name and whether that is a pattern.
    pub(crate) fn drop_subscribers(&self, is_lost: impl Fn(&Client, &[u8], bool) -> bool) {
        for scope in Scope::ALL {
            self.for_each_name(scope, |name| {
                let channels = self.channels.read();
                let subscribers =
                    channels.of(scope).get(name).into_iter().flat_map(|subscribers| subscribers.values());
                subscribers
                    .filter(|client| is_lost(client, name, scope == Scope::Pattern))
                    .for_each(|client| client.kill());
            });
        }
    }
}

impl Executor {
    /// A glob match that gives way when it is long.
    pub(crate) fn matches(&self, pattern: &[u8], text: &[u8]) -> bool {
        glob::matches_giving_way(&self.db, pattern, text)
    }

    /// Adds up `visit` over the subscriptions that a message on `channel` reaches.
    fn sum_over_audience(
        &self,
        scope: Scope,
        channel: &[u8],
        visit: impl Fn(Scope, &[u8]) -> usize,
    ) -> usize {
        let mut sum = visit(scope, channel);
        if scope == Scope::Channel {
            self.local.tenant.for_each_name(Scope::Pattern, |pattern| {
                if self.matches(pattern, channel) {
                    sum += visit(Scope::Pattern, pattern);
                }
            });
        }
        sum
    }

    pub(super) fn audience_size(&self, scope: Scope, channel: &[u8]) -> usize {
        self.sum_over_audience(scope, channel, |scope, name| self.local.tenant.subscriber_count(scope, name))
    }

    /// Returns how many subscriptions got the message.
    pub(super) fn broadcast(&self, scope: Scope, channel: &[u8], payload: &[u8]) -> usize {
        self.sum_over_audience(scope, channel, |scope, name| self.send_to(scope, name, channel, payload))
    }

    fn send_to(&self, scope: Scope, name: &[u8], channel: &[u8], payload: &[u8]) -> usize {
        let pattern = (scope == Scope::Pattern).then_some(name);
        let cost_bytes = DELIVERY_BYTES + name.len() + channel.len() + payload.len();
        let (batch, mut count, mut from) = (DELIVERED_BYTES_PER_BATCH.div_ceil(cost_bytes), 0, 0);
        loop {
            let (channels, earlier) = (self.local.tenant.channels.read(), count);
            let Some(subscribers) = channels.of(scope).get(name) else { return count };
            for (id, client) in subscribers.range(from..).take(batch) {
                (count, from) = (count + 1, id + 1);
                self.deliver(client, |out| {
                    out.push(3 + usize::from(pattern.is_some()));
                    out.text(scope.word(["message", "pmessage", "smessage"]));
                    pattern.into_iter().chain([channel, payload]).for_each(|part| out.bulk(part));
                });
            }
            drop(channels);
            self.db.pace((count - earlier) * cost_bytes / 32);
            if count - earlier < batch {
                return count;
            }
        }
    }
}
