//! Turns the TLS settings and their files into what accepts clients and what connects to a primary.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::Stream;
use crate::config::ConfigError;

const VERSIONS: &str = "the provider has ciphers for TLS 1.2 and 1.3";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    Required,
    /// A certificate is checked if the client shows one.
    Optional,
    Off,
}

/// An empty path is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub port: Option<u16>,
    pub is_on_every_port: bool,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub ca_cert_file: PathBuf,
    pub auth_clients: ClientAuth,
    pub is_for_replication: bool,
    pub client_cert_file: PathBuf,
    pub client_key_file: PathBuf,
    /// Empty for the host that is connected to.
    pub primary_name: String,
}

impl Settings {
    pub(crate) fn is_used(&self) -> bool {
        self.accepts() || self.is_for_replication
    }

    fn accepts(&self) -> bool {
        self.port.is_some() || self.is_on_every_port
    }

    /// The port to announce to a primary in place of a plain one, since whoever learns it will use TLS too.
    pub(crate) fn announced_port(&self) -> Option<u16> {
        self.port.filter(|_| self.is_for_replication && !self.is_on_every_port)
    }

    /// Reads the files.
    pub(crate) fn load(&self) -> Result<Tls, ConfigError> {
        Ok(Tls {
            acceptor: self.accepts().then(|| self.acceptor()).transpose()?,
            connector: self.is_for_replication.then(|| self.connector()).transpose()?,
        })
    }

    fn acceptor(&self) -> Result<TlsAcceptor, ConfigError> {
        let identity = self.own_identity()?;
        let verifier = match self.auth_clients {
            ClientAuth::Off => WebPkiClientVerifier::no_client_auth(),
            auth => {
                let file = self.authorities_file();
                let builder = WebPkiClientVerifier::builder_with_provider(
                    file.authorities("unless tls-auth-clients is no")?,
                    provider(),
                );
                let builder =
                    if auth == ClientAuth::Optional { builder.allow_unauthenticated() } else { builder };
                builder.build().map_err(|problem| file.error(problem))?
            }
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(VERSIONS)
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(identity);
        Ok(Arc::new(config).into())
    }

    fn connector(&self) -> Result<Connector, ConfigError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(VERSIONS)
            .with_root_certificates(self.authorities_file().authorities("for tls-replication")?);
        let (chain, key) = (
            File("tls-client-cert-file", &self.client_cert_file),
            File("tls-client-key-file", &self.client_key_file),
        );
        let config = if chain.is_given() || key.is_given() {
            builder.with_client_cert_resolver(identity(chain, key)?)
        } else if self.cert_file.as_os_str().is_empty() {
            builder.with_no_client_auth()
        } else {
            builder.with_client_cert_resolver(self.own_identity()?)
        };
        let name = (!self.primary_name.is_empty())
            .then(|| ServerName::try_from(self.primary_name.clone()))
            .transpose()
            .map_err(|problem| ConfigError {
                place: "tls-primary-name".into(),
                problem: problem.to_string(),
            })?;
        Ok(Connector { tls: Arc::new(config).into(), name })
    }

    fn own_identity(&self) -> Result<Arc<SingleCertAndKey>, ConfigError> {
        identity(File("tls-cert-file", &self.cert_file), File("tls-key-file", &self.key_file))
    }

    fn authorities_file(&self) -> File<'_> {
        File("tls-ca-cert-file", &self.ca_cert_file)
    }
}

/// What the files held when they were last read. A connection keeps what it began with.
#[derive(Default)]
pub(crate) struct Tls {
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) connector: Option<Connector>,
}

#[derive(Clone)]
pub(crate) struct Connector {
    tls: TlsConnector,
    name: Option<ServerName<'static>>,
}

impl Connector {
    pub(crate) async fn connect(self, host: &str, socket: TcpStream) -> io::Result<Stream> {
        let name =
            self.name.map_or_else(|| ServerName::try_from(host.to_owned()), Ok).map_err(io::Error::other)?;
        Ok(Stream::Tls(Box::new(self.tls.connect(name, socket).await?.into())))
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub(crate) fn identity(chain: File<'_>, key: File<'_>) -> Result<Arc<SingleCertAndKey>, ConfigError> {
    let certificates = chain.certificates("for TLS")?;
    // The parser's own error may quote a line of the secret.
    let secret = PrivateKeyDer::from_pem_slice(&key.read("for TLS")?)
        .map_err(|_| key.error("it holds no unencrypted private key in PEM"))?;
    let certified = CertifiedKey::from_der(certificates, secret, &provider())
        .map_err(|problem| key.error(format!("it cannot be used with {}: {problem}", chain.0)))?;
    Ok(Arc::new(certified.into()))
}

/// A setting's name, and the path that it gives.
#[derive(Clone, Copy)]
pub(crate) struct File<'a>(pub(crate) &'static str, pub(crate) &'a Path);

impl File<'_> {
    pub(crate) fn is_given(self) -> bool {
        !self.1.as_os_str().is_empty()
    }

    fn error(self, problem: impl Display) -> ConfigError {
        ConfigError { place: self.0.into(), problem: format!("{}: {problem}", self.1.display()) }
    }

    /// `need` says when the setting must be given.
    pub(crate) fn read(self, need: &str) -> Result<Vec<u8>, ConfigError> {
        if !self.is_given() {
            return Err(ConfigError { place: self.0.into(), problem: format!("it must be set {need}") });
        }
        // A pipe or a device might never end.
        if !self.1.metadata().map_err(|problem| self.error(problem))?.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        std::fs::read(self.1).map_err(|problem| self.error(problem))
    }

    fn certificates(self, need: &str) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
        let all = CertificateDer::pem_slice_iter(&self.read(need)?).collect::<Result<Vec<_>, _>>();
        all.ok().filter(|all| !all.is_empty()).ok_or_else(|| self.error("it holds no certificate in PEM"))
    }

    pub(crate) fn authorities(self, need: &str) -> Result<Arc<RootCertStore>, ConfigError> {
        let mut store = RootCertStore::empty();
        for certificate in self.certificates(need)? {
            store.add(certificate).map_err(|problem| self.error(problem))?;
        }
        Ok(Arc::new(store))
    }
}
