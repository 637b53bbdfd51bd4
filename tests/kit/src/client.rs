//! A blocking client for a server on loopback.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::{Endpoint, Value, encoded, words};

/// Only a failing test waits this long, so it can allow for a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Self {
        Self::try_connect(port).unwrap_or_else(|error| panic!("cannot connect to port {port}: {error}"))
    }

    pub fn try_connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The socket, to change its timeouts or shut it down.
    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Sends a line that is quoted as for redis-cli, and does not wait for the reply.
    pub fn send(&mut self, line: &str) {
        self.send_args(&words(line));
    }

    pub fn send_args(&mut self, args: &[impl AsRef<[u8]>]) {
        self.send_raw(&encoded(args));
    }

    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).expect("the server takes the request");
    }

    pub fn receive(&mut self) -> Value {
        self.try_receive().expect("the server replies")
    }

    pub fn try_receive(&mut self) -> io::Result<Value> {
        Value::read(&mut self.0)
    }

    /// Waits for what the server does next, and tells whether that is to close the connection.
    pub fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Ok(unread) => unread.is_empty(),
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }
}

impl Endpoint for Client {
    fn call(&mut self, args: &[&[u8]]) -> Value {
        self.send_args(args);
        self.receive()
    }
}
