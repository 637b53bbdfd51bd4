//! A certificate authority made for one test, and a TLS client that trusts it.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;
use testkit::{Endpoint, Value};

use crate::harness::Daemon;

const FILES: [&str; 3] = ["tls-cert-file", "tls-key-file", "tls-ca-cert-file"];

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Holds a daemon's files, each named as its setting is.
    folder: TempDir,
}

impl Authority {
    /// Its daemons' certificate is for `name`.
    pub fn for_name(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: TempDir::new().unwrap() };
        let (certificate, key) = authority.issue(name);
        let texts = [certificate.pem(), key.serialize_pem(), authority.issuer.pem()];
        for (setting, text) in FILES.iter().zip(texts) {
            std::fs::write(authority.path(setting), text).unwrap();
        }
        authority
    }

    pub fn new() -> Self {
        Self::for_name("127.0.0.1")
    }

    fn issue(&self, name: &str) -> (Certificate, KeyPair) {
        let (params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    pub fn path(&self, setting: &str) -> String {
        self.folder.path().join(setting).display().to_string()
    }

    /// Each setting's name, and its file.
    pub fn files(&self) -> [(&str, String); 3] {
        FILES.map(|setting| (setting, self.path(setting)))
    }

    /// A daemon with this authority's files, and its TLS port.
    pub fn daemon(&self, flags: &[&str]) -> (Daemon, u16) {
        let files = self.files().map(|(setting, path)| format!("--{setting}={path}"));
        let files = files.each_ref().map(String::as_str);
        let mut daemon = Daemon::start(&[&["--tls-port", "0"], &files[..], flags].concat());
        let port = daemon.logged_port("TLS on 127.0.0.1:");
        (daemon, port)
    }

    /// A client that shows a certificate from `signer`, if there is one.
    pub fn connect(&self, port: u16, signer: Option<&Self>) -> TlsClient {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match signer.map(|signer| signer.issue("client")) {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
                builder.with_client_auth_cert(vec![certificate.into()], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.set_nodelay(true).unwrap();
        let session = ClientConnection::new(Arc::new(config), Ipv4Addr::LOCALHOST.into()).unwrap();
        TlsClient(BufReader::new(StreamOwned::new(session, socket)))
    }
}

/// It shakes hands when it is first used.
pub struct TlsClient(pub BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl TlsClient {
    pub fn exchange(&mut self, request: &[u8]) -> io::Result<Value> {
        self.0.get_mut().write_all(request)?;
        Value::read(&mut self.0)
    }

    pub fn is_served(&mut self) -> bool {
        self.exchange(b"PING\r\n").is_ok()
    }
}

impl Endpoint for TlsClient {
    fn call(&mut self, args: &[&[u8]]) -> Value {
        self.exchange(&testkit::encoded(args)).unwrap()
    }
}
