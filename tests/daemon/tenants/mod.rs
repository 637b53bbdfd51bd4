//! Tenants, users and quotas.

mod acl;
mod identity;
mod isolation;
mod management;
mod quotas;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use testkit::{Client, Endpoint};

use crate::harness::Daemon;
use crate::probes::{Probe, assert_has};

/// Every password is `pw-` and the user's name.
const USERS: &str = "
[tenants.ops.users.root]
password = 'pw-root'
operator = true
[tenants.a.users.a]
password = 'pw-a'
[tenants.b.users.b]
password = 'pw-b'
";

/// A daemon whose file has some text, and then [`USERS`].
struct Platform {
    daemon: Daemon,
    file: PathBuf,
}

impl Platform {
    fn start(text: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("m.toml");
        fs::write(folder.path().join("secret"), "\u{feff}from a file \r\n\t\r\n").unwrap();
        fs::write(&file, [text, USERS].concat()).unwrap();
        Self {
            daemon: Daemon::start_in(folder, &["--shards", "2", "--config", file.to_str().unwrap()]),
            file,
        }
    }

    fn restart(&mut self) {
        self.daemon.restart(&["--shards", "3", "--config", self.file.to_str().unwrap()]);
    }

    fn rewrite(&self, text: &str) {
        fs::write(&self.file, [text, USERS].concat()).unwrap();
    }

    fn log_in(&self, user: &str) -> Client {
        let mut client = self.daemon.connect();
        client.check(&format!("AUTH {user} pw-{user}"), "+OK");
        client.wait_until_loaded();
        client
    }

    /// A new user of tenant `a`, logged in.
    fn user_with(&self, rules: &str) -> Client {
        self.log_in("root").check(&format!("ACL SETUSER u tenant=a reset on >pw-u {rules}"), "+OK");
        self.log_in("u")
    }

    fn figure(&self, tenant: &str, name: &str) -> i64 {
        let info = self.log_in("root").query(&format!("TENANT INFO {tenant}"));
        let figure = info.field(name).or_else(|| info.field("refusals")?.field(name));
        figure.and_then(|figure| figure.as_integer()).unwrap_or_else(|| panic!("no {name} in {info}"))
    }
}

#[track_caller]
fn refused(client: &mut Client, line: &str, reason: &str) {
    let reply = client.query(line);
    assert!(reply.is_error(), "{line}: {reply}");
    assert_has(&reply.to_string(), reason);
}
