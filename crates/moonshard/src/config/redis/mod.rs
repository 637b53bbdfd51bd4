//! Converts a redis.conf to our TOML.
//!
//! Invariant: each directive is either in the result or in the list of omissions, and an omission never
//! lets in a client that Redis would have kept out without saying so.

mod directives;
mod users;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use commands::Catalog;
use shards::Action;
use shards::access::PasswordHash;
use toml::{Table, Value};

use self::directives::Directive;
use super::{Config, ConfigError, EVERY_RIGHT, Overrides, check_user_name, find, settings};
use crate::tenancy::DEFAULT;

const HEADER: &str = "\
# Converted from a Redis configuration. A setting that is not here has moonshard's default, so that unless it
# says otherwise, the journal is on and the daemon listens on loopback only.
";

/// A declared tenant has bounds of its own, which a Redis server does not have.
const UNBOUNDED: [(&str, &str); 4] =
    [("maxmemory", "0"), ("maxclients", "10000"), ("maxmemory-clients", "0"), ("lua-memory-total", "0")];

/// What to do instead, by the start of a directive's name.
#[rustfmt::skip]
const ADVICE: [(&[&str], &str); 8] = [
    (&["daemonize", "supervised", "pidfile"], "moonshard stays in the foreground, for a service manager to run"),
    (&["logfile", "syslog-"], "the log goes to standard output"),
    (&["dbfilename", "appendfilename", "appenddirname"], "moonshard names its own files; moonshard import reads Redis's"),
    (&["rename-command"], "THE COMMAND KEEPS ITS NAME; deny it in each user's rules"),
    (&["protected-mode"], "any address but loopback always needs passwords"),
    (&["io-threads"], "shards sets the number of threads"),
    (&["unixsocket"], "moonshard listens on TCP only"),
    (&["cluster-", "loadmodule"], "there is no cluster mode, and there are no modules"),
];

pub(crate) struct Conversion {
    pub(crate) toml: String,
    /// Each with its place and its reason.
    pub(crate) omissions: Vec<String>,
}

struct Converter<'a> {
    catalog: &'a Catalog<Action>,
    /// With all of `values` applied.
    config: Config,
    values: Overrides,
    users: BTreeMap<String, String>,
    omissions: Vec<String>,
}

pub(crate) fn from_redis(path: &Path, catalog: &Catalog<Action>) -> Result<Conversion, ConfigError> {
    let (values, users, omissions) = Default::default();
    let mut converter = Converter { catalog, config: Config::default(), values, users, omissions };
    for directive in directives::read(path)? {
        if let Err(reason) = converter.take(&directive) {
            let error =
                ConfigError { place: directive.place, problem: format!("{}: {reason}", directive.name) };
            if directive.name == "requirepass" {
                return Err(error);
            }
            converter.omissions.push(error.to_string());
        }
    }
    converter.settle_ports();
    converter.settle_users();
    Ok(Conversion { toml: converter.toml(), omissions: converter.omissions })
}

impl Converter<'_> {
    fn take(&mut self, directive: &Directive) -> Result<(), String> {
        match &*directive.name {
            "user" => return self.take_user(&directive.words),
            "databases" if directive.value()? == keyspace::DATABASES.to_string() => return Ok(()),
            "databases" => return Err(format!("there are always {}", keyspace::DATABASES)),
            _ => {}
        }
        let advice =
            ADVICE.iter().find(|(starts, _)| starts.iter().any(|start| directive.name.starts_with(start)));
        let setting =
            find(&directive.name).ok_or(advice.map_or("there is no such setting", |(_, advice)| advice))?;
        let (mut value, earlier) = (directive.value()?, self.values.get(setting.name));
        match setting.name {
            "requirepass" | "masterauth" if directive.words.len() != 1 => {
                return Err("expected one word".into());
            }
            "save" if let Some(earlier) = earlier.filter(|_| !value.is_empty()) => {
                value = format!("{earlier} {value}").trim_start().into();
            }
            "tls-port" if value == "0" => value = "off".into(),
            "bind" => value = self.needed_addresses(&value, &directive.place),
            _ => {}
        }
        setting.set(&mut self.config, &value)?;
        setting.record(&mut self.values, &value);
        Ok(())
    }

    /// Redis does without an address that is marked `-`, if the machine lacks it. Here that stops the start.
    fn needed_addresses(&mut self, value: &str, place: &str) -> String {
        let (optional, needed): (Vec<_>, Vec<_>) =
            value.split_whitespace().partition(|word| word.starts_with('-'));
        if needed.is_empty() {
            return value.replace('-', "");
        }
        let omission = |word| {
            format!("{place}: bind: {word} is optional; add it without the dash if the machine has it")
        };
        self.omissions.extend(optional.into_iter().map(omission));
        needed.join(" ")
    }

    fn take_user(&mut self, words: &[Vec<u8>]) -> Result<(), String> {
        let (name, words) = words.split_first().ok_or("it has no name")?;
        let name = str::from_utf8(name).map_err(|_| "its name is not UTF-8 text")?;
        check_user_name(name)?;
        let rules = users::rules(words, self.catalog);
        self.users.insert(name.into(), rules.clone().unwrap_or_else(|_| "reset".into()));
        rules.map(drop).map_err(|problem| format!("{name:?} is turned off: {problem}"))
    }

    /// Port 0 is none on Redis, and a free one here.
    fn settle_ports(&mut self) {
        if self.config.port != 0 {
            return;
        }
        self.values.remove("port");
        match self.values.remove("tls-port").filter(|_| self.config.tls.port.is_some()) {
            Some(port) => self.values.extend([("port".into(), port), ("tls-only".into(), "yes".into())]),
            None => self
                .omissions
                .push("port: moonshard always listens on TCP, so it has the default port".into()),
        }
    }

    fn settle_users(&mut self) {
        let password = &self.config.requirepass;
        let login = if password.is_empty() {
            "nopass".into()
        } else {
            format!("#{}", PasswordHash::of(password.as_bytes()))
        };
        if !self.users.is_empty() {
            if self.values.remove("requirepass").is_some() && self.users.contains_key(DEFAULT) {
                self.omissions
                    .push("requirepass: the line for the user default outranks it, as on Redis".into());
            }
            self.users.entry(DEFAULT.into()).or_insert_with(|| format!("reset on {login} {EVERY_RIGHT}"));
            UNBOUNDED
                .iter()
                .for_each(|&(name, value)| _ = self.values.entry(name.into()).or_insert(value.into()));
        }
        let open =
            self.users.iter().find(|(_, rules)| users::is_open(rules, self.catalog)).map(|(name, _)| &**name);
        let open = open.or((self.users.is_empty() && password.is_empty()).then_some(DEFAULT));
        if let Some(user) = open.filter(|_| self.config.public_address().is_some()) {
            let addresses = self.values.remove("bind").unwrap_or_default();
            self.omissions.push(format!("bind: {addresses} needs a password for the user {user:?} first"));
        }
    }

    fn toml(&self) -> String {
        let (mut text, mut section) = (HEADER.to_owned(), "");
        for (setting, value) in
            settings().iter().filter_map(|setting| Some((setting, self.values.get(setting.name)?)))
        {
            if std::mem::replace(&mut section, setting.section()) != setting.section() {
                _ = write!(text, "\n# {section}\n");
            }
            let number =
                value.parse().ok().filter(|number: &i64| number.to_string() == *value && !setting.is_secret);
            _ = writeln!(
                text,
                "{} = {}",
                setting.name,
                number.map_or_else(|| value.as_str().into(), Value::Integer)
            );
        }
        let within = |key: &str, table: Table| Table::from_iter([(key.to_owned(), table.into())]);
        for (name, rules) in &self.users {
            let mut user = Table::from_iter([("rules".to_owned(), rules.as_str().into())]);
            user.extend(users::is_administrator(rules).then(|| ("operator".into(), true.into())));
            _ = write!(text, "\n{}", within("tenants", within(DEFAULT, within("users", within(name, user)))));
        }
        if !self.omissions.is_empty() {
            text += "\n# Not carried over:\n";
            self.omissions
                .iter()
                .for_each(|line| _ = writeln!(text, "#   {}", line.replace(char::is_control, "?")));
        }
        text
    }
}
