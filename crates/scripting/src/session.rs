//! What the libraries remember between calls. Whatever a script can change lasts for its run only,
//! so that no result depends on which state ran it.

use resp::Protocol;

use crate::libs::{JsonSettings, Random};
use crate::pattern::Patterns;
use crate::redis::{Registrations, Room};

#[derive(Default)]
pub(crate) struct Session {
    /// What `redis.setresp` chose.
    pub protocol: Protocol,
    pub random: Random,
    /// The settings of the global `cjson`.
    pub json: JsonSettings,
    /// An empty buffer that libraries build strings in.
    pub scratch: Vec<u8>,
    pub patterns: Patterns,
    pub command_room: Option<Box<Room>>,
    /// Where the error that ends the run was raised, as "source:line".
    pub error_site: Option<Vec<u8>>,
    /// Present while a library is loading.
    pub registrations: Option<Box<Registrations>>,
}

impl Session {
    #[inline]
    pub(crate) fn end_run(&mut self) {
        self.protocol = Protocol::Resp2;
        self.random.unseed();
        self.json = JsonSettings::default();
        self.error_site = None;
    }
}
