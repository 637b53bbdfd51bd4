//! The sink for a command's reply.

/// The version of RESP that a client, or a script, has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

impl Protocol {
    pub fn version(self) -> u8 {
        self as u8 + 2
    }
}

/// Receives one reply, depth first: an aggregate's header, then exactly that many values.
///
/// Handlers describe the reply in RESP3's terms, and the sink lowers it for RESP2.
pub trait Reply {
    fn protocol(&self) -> Protocol;

    /// Whether the reply has outgrown its limit and will be discarded. A handler whose output is
    /// not bounded by the stored data checks this as it goes, and may then stop mid-aggregate.
    fn is_full(&self) -> bool;

    /// Whether a script receives the reply, and not a client.
    #[inline]
    fn feeds_script(&self) -> bool {
        false
    }

    /// Line breaks in `text` become spaces.
    fn status(&mut self, text: &[u8]);
    /// `text` starts with the error's code. Line breaks become spaces.
    fn error(&mut self, text: &[u8]);
    fn integer(&mut self, value: i64);
    fn bulk(&mut self, bytes: &[u8]);
    fn null(&mut self);
    fn null_array(&mut self);
    fn double(&mut self, value: f64);
    fn boolean(&mut self, value: bool);
    fn big_number(&mut self, digits: &[u8]);
    fn verbatim(&mut self, format: &[u8; 3], text: &[u8]);
    fn array(&mut self, len: usize);
    /// Followed by `pairs` keys and values, alternating.
    fn map(&mut self, pairs: usize);
    fn set(&mut self, len: usize);

    #[inline]
    fn ok(&mut self) {
        self.status(b"OK");
    }

    /// A length or a tally, as an integer.
    #[inline]
    fn count(&mut self, count: usize) {
        self.integer(count as i64);
    }

    #[inline]
    fn bulk_or_null(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An integer's digits, as a bulk string.
    #[inline]
    fn bulk_integer(&mut self, value: i64) {
        self.bulk(itoa::Buffer::new().format(value).as_bytes());
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.bulk(text.as_bytes());
    }

    /// Starts a list of pairs, which is flat in RESP2 and nested in RESP3. Each pair then starts
    /// with [`Reply::pair`].
    #[inline]
    fn pairs(&mut self, pairs: usize) {
        match self.protocol() {
            Protocol::Resp2 => self.array(pairs.saturating_mul(2)),
            Protocol::Resp3 => self.array(pairs),
        }
    }

    #[inline]
    fn pair(&mut self) {
        if self.protocol() == Protocol::Resp3 {
            self.array(2);
        }
    }
}
