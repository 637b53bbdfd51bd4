//! Sends the daemon's log to standard output, as text or JSON.

use crate::config::{Config, LogFormat};

pub(super) fn start(config: &Config) {
    let log = tracing_subscriber::fmt().with_max_level(config.loglevel).with_target(false).with_ansi(false);
    // It would report a closed pipe with `eprintln!`, which panics if that is the same pipe.
    let log = log.log_internal_errors(false);
    match config.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
