//! The connection to the daemon, which is made again after a failure.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ArgMatches;
use redis::{
    Client, ClientTlsConfig, Cmd, Connection, ConnectionAddr, FromRedisValue, IntoConnectionInfo,
    RedisResult, TlsCertificates,
};

use super::PASSWORD_VARIABLE;
use super::sample::Record;
use super::state::Victim;
use crate::config::ConfigError;
use crate::transport::tls::{File, identity};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Link {
    client: Client,
    connection: Option<Connection>,
}

impl Link {
    pub(super) fn new(matches: &ArgMatches) -> Result<Self, Box<dyn Error>> {
        let text = |name| matches.get_one::<String>(name).cloned();
        let port: u16 = *matches.get_one("port").expect("it has a default");
        let target = match text("url") {
            Some(url) => url.into_connection_info(),
            None => (text("host").expect("it has a default"), port).into_connection_info(),
        };
        let target = target.map_err(|_| ConfigError {
            place: "URL".into(),
            problem: "expected one such as redis://user:password@host:6379".into(),
        })?;
        let mut login = target.redis_settings().clone();
        if let Some(user) = text("user") {
            login = login.set_username(user);
        }
        let inherited = || std::env::var(PASSWORD_VARIABLE).ok().filter(|_| login.password().is_none());
        // A user that needs no password is still only chosen by logging in.
        let empty = || (login.username().is_some() && login.password().is_none()).then(String::new);
        if let Some(password) = text("password").or_else(inherited).or_else(empty) {
            login = login.set_password(password);
        }
        let (target, certificates) = (target.set_redis_settings(login), certificates(matches)?);
        let wants_tls =
            matches.get_flag("tls") || certificates.root_cert.is_some() || certificates.client_tls.is_some();
        let client = match target.addr().clone() {
            ConnectionAddr::Tcp(host, port) if wants_tls => {
                let address = ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None };
                Client::build_with_tls(target.set_addr(address), certificates)
            }
            ConnectionAddr::TcpTls { .. } => Client::build_with_tls(target, certificates),
            _ => Client::open(target),
        }?;
        Ok(Self { client, connection: None })
    }

    /// Without the login.
    pub(super) fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub(super) fn sample(&mut self) -> Result<Record, String> {
        self.ask(&redis::cmd("TOP"))
    }

    pub(super) fn kill(&mut self, victim: &Victim) -> Result<(), String> {
        self.ask(redis::cmd("SCRIPT").arg(&["KILL", "RUN", &victim.run, "TENANT", &victim.tenant]))
    }

    fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, String> {
        self.try_ask(command).map_err(|error| match (error.code(), error.detail()) {
            (Some("NOAUTH"), _) => {
                format!("{} needs a login; give --user and {PASSWORD_VARIABLE}", self.address())
            }
            (Some(code), Some(detail)) => format!("{}: {code} {detail}", self.address()),
            _ => format!("{}: {error}", self.address()),
        })
    }

    fn try_ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.client.get_connection_with_timeout(TIMEOUT)?,
        };
        connection.set_read_timeout(Some(TIMEOUT))?;
        let reply = command.query(&mut connection)?;
        self.connection = Some(connection);
        Ok(reply)
    }
}

/// The files go through the daemon's own checks first, whose errors name the flag and quote no secret.
fn certificates(matches: &ArgMatches) -> Result<TlsCertificates, ConfigError> {
    const NEED: &str = "for TLS";
    let file = |name| File(name, matches.get_one(name).map_or(Path::new(""), PathBuf::as_path));
    let [authorities, chain, key] = ["tls-ca-cert-file", "tls-cert-file", "tls-key-file"].map(file);
    let read_authorities = || authorities.authorities(NEED).and_then(|_| authorities.read(NEED));
    let read_identity = || {
        identity(chain, key)?;
        Ok(ClientTlsConfig { client_cert: chain.read(NEED)?, client_key: key.read(NEED)? })
    };
    Ok(TlsCertificates {
        root_cert: authorities.is_given().then(read_authorities).transpose()?,
        client_tls: chain.is_given().then(read_identity).transpose()?,
    })
}
