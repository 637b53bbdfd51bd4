//! Sends the daemon's log to standard output, as text or JSON.

use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::config::{Config, LogFormat};

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

pub(crate) fn start(config: &Config) {
    let (filter, level) = reload::Layer::new(config.loglevel);
    let log = tracing_subscriber::registry().with(filter);
    // It would report a closed pipe with `eprintln!`, which panics if that is the same pipe.
    let lines = fmt::layer().with_target(false).with_ansi(false).log_internal_errors(false);
    match config.log_format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
    LEVEL.get_or_init(|| level);
}

pub(crate) fn set_level(level: LevelFilter) {
    if let Some(handle) = LEVEL.get() {
        handle.reload(level).expect("the log lasts as long as the process");
    }
}
