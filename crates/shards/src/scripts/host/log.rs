//! `redis.log`.

use std::sync::atomic::Ordering::Relaxed;

use commands::printable;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::ScriptHost;
use crate::scripts::warden::Code;

pub(in crate::scripts) const MAX_LOGGED_BYTES: usize = 1024;

impl ScriptHost<'_> {
    pub(super) fn write_log(&self, level: u8, message: &[u8]) {
        let is_shown =
            [Level::TRACE, Level::DEBUG, Level::INFO].get(usize::from(level)).unwrap_or(&Level::WARN)
                <= &LevelFilter::current();
        if !is_shown || !self.caller.tenant.may_log() {
            return;
        }
        let message = &message[..message.len().min(MAX_LOGGED_BYTES)];
        let (tenant, code) = (&self.caller.tenant, self.task.code());
        let name = match code {
            Code::Script(digest) => Some(self.executor.shard.engine().script_name(tenant, digest)),
            _ => None,
        };
        let dropped = Some(tenant.dropped_log_lines.swap(0, Relaxed)).filter(|&lines| lines > 0);
        // Debug formatting keeps a script from forging lines of the log.
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    tenant = tenant.name(),
                    script = code.name(tenant),
                    name = name.as_deref().filter(|name| !name.is_empty()),
                    dropped,
                    "{:?}",
                    printable(message)
                )
            };
        }
        match level {
            0 => log!(trace),
            1 => log!(debug),
            2 => log!(info),
            _ => log!(warn),
        }
    }
}
