//! Anything that answers commands.

use resp::{Reply, RespWriter};

use crate::Value;

/// One connection to a server, real or in process.
pub trait Endpoint {
    fn call(&mut self, args: &[&[u8]]) -> Value;

    fn call_words(&mut self, words: &[Vec<u8>]) -> Value {
        self.call(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    /// Runs a line that is quoted as for redis-cli.
    fn query(&mut self, line: &str) -> Value {
        self.call_words(&words(line))
    }

    /// Like [`Self::query`], with the reply in the notation of `.cases` files.
    fn ask(&mut self, line: &str) -> String {
        self.query(line).to_string()
    }
}

/// Splits a line that is quoted as for redis-cli.
pub fn words(line: &str) -> Vec<Vec<u8>> {
    resp::split_words(line.as_bytes()).unwrap_or_else(|| panic!("unbalanced quotes in: {line}"))
}

/// A command in RESP.
pub fn encoded(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = RespWriter::default();
    request.array(args.len());
    args.iter().for_each(|arg| request.bulk(arg.as_ref()));
    request.as_bytes().to_vec()
}
