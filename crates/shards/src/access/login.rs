//! Gives a connection a user, which may move it to another tenant.
//!
//! Invariant: nothing but the socket, its unread requests and its protocol goes from one tenant to the next.

use std::sync::Arc;
use std::time::Duration;

use resp::{Reply, RespWriter};

use super::{Pass, User};
use crate::client::Client;
use crate::executor::{Context, Outcome};
use crate::quota::Quota;
use crate::session::Caller;
use crate::shard::Shard;
use crate::stats::Counter;
use crate::tenant::Tenant;

impl Caller {
    /// Makes it `user`, or nobody, in `tenant`. Returns false if the tenant has no room for a connection.
    pub fn enter(&mut self, shard: &Shard, tenant: &Arc<Tenant>, user: Option<&Arc<User>>) -> bool {
        if !Arc::ptr_eq(tenant, &self.tenant) {
            // An operator must be able to get in to put things right.
            let is_exempt =
                user.is_none_or(|user| user.profile().is_operator() && self.last_command.is_some());
            let Some(client) = tenant.admit(&self.client.address, &self.client.local_address, is_exempt)
            else {
                shard.count_refusal(tenant, Quota::Connections);
                return false;
            };
            shard.count(tenant, Counter::Connections, 1);
            self.leave();
            (self.client, self.tenant, self.database) = (client, tenant.clone(), 0);
        }
        self.client.labels().user = user.map_or("", |user| user.name()).into();
        self.pass = Pass { user: user.cloned(), ..Pass::default() };
        self.is_authenticated = user.is_some();
        true
    }
}

impl Tenant {
    /// Lists a new connection, if there is room or it `is_exempt`.
    pub(crate) fn admit(&self, address: &str, local_address: &str, is_exempt: bool) -> Option<Arc<Client>> {
        let most = self.settings().maxclients;
        let mut clients = self.clients.lock();
        let open = || clients.values().filter(|client| !client.is_killed()).count();
        if !is_exempt && clients.len() >= most && open() >= most {
            return None;
        }
        let client = Client::new(self.next_client_id(), address.into(), local_address.into(), &self.buffers);
        clients.insert(client.id, client.clone());
        Some(client)
    }

    pub fn suspension_error(&self) -> String {
        format!("SUSPENDED tenant '{}' is suspended by an operator", self.name())
    }
}

impl Context<'_> {
    /// [Enters](Caller::enter) a tenant from a command. It never waits.
    pub fn enter(&mut self, tenant: &Arc<Tenant>, user: Option<&Arc<User>>, out: &mut RespWriter) -> Outcome {
        let moves = !Arc::ptr_eq(tenant, &self.caller.tenant);
        assert!(!self.executor.in_transaction, "a transaction has one user");
        // A login holds locks under which nothing may give way, so much is better dropped by RESET.
        if moves && !self.caller.is_quick_to_free() {
            return Err("ERR RESET this connection first, since it has many watches or subscriptions".into());
        }
        if !self.caller.enter(&self.executor.shard, tenant, user) {
            return Err(format!(
                "ERR max number of clients reached for tenant '{}' (maxclients)",
                tenant.name()
            )
            .into());
        }
        if moves {
            self.select(0);
            self.caller.set_protocol(out.protocol(), out);
            // This ends the executor's run, which has the old tenant's slices.
            self.caller.wait_briefly(std::future::ready(RespWriter::default()));
        }
        Ok(())
    }

    /// Answers a wrong password after a delay, holding nothing meanwhile.
    pub fn refuse_login(&mut self, line: &str, delay: Duration) {
        let mut reply = RespWriter::default();
        self.executor.fail(
            self.caller.last_command.expect("a command is running"),
            line.as_bytes(),
            &mut reply,
        );
        self.caller.wait_briefly(async move {
            tokio::time::sleep(delay).await;
            reply
        });
    }
}
