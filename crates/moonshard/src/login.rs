//! Decides who a connection is: when it arrives, when it logs in, and when it is reset.

use std::sync::Arc;
use std::time::Duration;

use resp::RespWriter;
use shards::{Caller, Context, Halt, Moment, Outcome, Quota, Shard};

use crate::server::Server;

pub(crate) const NO_ROOM: &str = "ERR max number of clients reached";
const WRONG_PASSWORD: &str = "WRONGPASS invalid username-password pair or user is disabled.";

/// The port that the connection came to.
fn port_of(caller: &Caller) -> u16 {
    caller.client.local_address.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or(0)
}

impl Server {
    /// Takes a new connection out of the lobby if it needs no login. Returns false if there is no room for it.
    pub(crate) fn greet(&self, shard: &Shard, caller: &mut Caller) -> bool {
        let roster = self.roster();
        if let Some(user) = roster.open_user(port_of(caller)) {
            return caller.enter(shard, user.tenant(), Some(user));
        }
        // With one tenant, those who have yet to log in count as its own, as in Redis.
        let waiting = caller.tenant().client_count();
        let full = roster
            .sole_tenant()
            .filter(|tenant| tenant.client_count() + waiting > tenant.settings().maxclients);
        full.inspect(|tenant| shard.count_refusal(tenant, Quota::Connections)).is_none()
    }

    pub(crate) fn needs_no_login(&self, caller: &Caller) -> bool {
        self.roster().open_user(port_of(caller)).is_some()
    }

    /// Returns false if the password is wrong. The connection then waits for its error.
    pub(crate) fn log_in(
        &self,
        context: &mut Context<'_>,
        name: &[u8],
        password: &[u8],
        out: &mut RespWriter,
    ) -> Result<bool, Halt> {
        if !context.may_wait() {
            return Err("ERR a login is not allowed inside a transaction".into());
        }
        let (roster, port) = (self.roster(), port_of(context.caller));
        let Some(user) = roster.authenticate(port, name, password) else {
            if let Some(tenant) = roster.tenant_asked_for(port, name) {
                tenant.log_failed_login(name, context.caller);
            }
            let delay = self.failed_logins.count(&context.caller.client.address, name, Moment::now());
            context.refuse_login(WRONG_PASSWORD, delay);
            return Ok(false);
        };
        let tenant = user.tenant();
        if tenant.is_suspended() && !user.profile().is_operator() {
            return Err(tenant.suspension_error().into());
        }
        context.enter(tenant, Some(user), out)?;
        Ok(true)
    }

    /// Makes the connection what a new one would be.
    pub(crate) fn log_out(&self, context: &mut Context<'_>, out: &mut RespWriter) -> Outcome {
        let roster = self.roster();
        let user = roster.open_user(port_of(context.caller));
        match user.map(|user| context.enter(user.tenant(), Some(user), out)) {
            Some(Ok(())) => Ok(()),
            _ => context.enter(self.engine().lobby(), None, out),
        }
    }

    /// Closes the connections that have not logged in within `login-timeout`.
    pub(crate) async fn clear_lobby(self: Arc<Self>) {
        loop {
            let timeout = self.config().login_timeout;
            tokio::time::sleep((timeout / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
            let waiting = self.engine().lobby().clients();
            let late = waiting
                .iter()
                .take_while(|client| !timeout.is_zero() && Moment::now() - client.connected_at > timeout);
            late.for_each(|client| client.kill());
        }
    }
}
