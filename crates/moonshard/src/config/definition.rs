//! Tenants and users as plain data, which holds no password. The file declares one set, and commands another.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Config, find, settings};

const MAX_TENANT_NAME_BYTES: usize = 64;
const MAX_USER_NAME_BYTES: usize = 256;

/// Values as a flag would give them, by the main names of their settings.
pub type Overrides = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub suspended: BTreeSet<String>,
    pub tenants: BTreeMap<String, TenantEntry>,
    pub users: BTreeMap<String, UserEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TenantEntry {
    /// Zero picks a free one.
    pub port: Option<u16>,
    pub settings: Overrides,
    /// The file and line, for errors.
    #[serde(skip)]
    pub place: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserEntry {
    pub tenant: String,
    /// As for `ACL SETUSER`, with spaces between them.
    pub rules: String,
    #[serde(skip)]
    pub place: Option<String>,
}

impl TenantEntry {
    /// Checks and keeps one of the tenant's own settings. `None` goes back to the default for all tenants.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let setting = find(name).ok_or_else(|| unknown_in_tenant(name, &[]))?;
        let is_port = setting.name == "port";
        if !setting.is_per_tenant && !is_port {
            return Err(format!(
                "{} is a setting of the whole daemon, which a tenant cannot override",
                setting.name
            ));
        }
        let mut scratch = Config::default();
        if let Some(value) = value {
            setting.set(&mut scratch, value).map_err(|problem| format!("{}: {problem}", setting.name))?;
        }
        match value {
            _ if is_port => self.port = value.map(|_| scratch.port),
            Some(value) => setting.record(&mut self.settings, value),
            None => _ = self.settings.remove(setting.name),
        }
        Ok(())
    }
}

pub(super) fn unknown_setting(key: &str) -> String {
    unknown("setting", key, settings().iter().map(|setting| setting.name).chain(["tenants"]))
}

/// `others` are further names that would be valid.
pub(super) fn unknown_in_tenant(key: &str, others: &[&str]) -> String {
    let own = settings().iter().filter(|setting| setting.is_per_tenant).map(|setting| setting.name);
    unknown("setting", key, own.chain(["port"]).chain(others.iter().copied()))
}

pub(super) fn unknown<'a>(kind: &str, key: &str, known: impl Iterator<Item = &'a str>) -> String {
    let key: String = key.chars().take(100).collect();
    let nearest =
        known.min_by_key(|name| strsim::osa_distance(name, &key.to_ascii_lowercase().replace('_', "-")));
    format!("unknown {kind} {key:?}; the nearest is {:?}", nearest.unwrap_or_default())
}

/// A tenant's name is also that of its folder, and a label of its metrics.
pub fn check_tenant_name(name: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_well && name.len() <= MAX_TENANT_NAME_BYTES && name.bytes().all(is_plain) {
        return Ok(());
    }
    Err(format!(
        "a tenant's name is up to {MAX_TENANT_NAME_BYTES} ASCII letters, digits, '_', '-' and '.', and starts with a \
         letter or digit"
    ))
}

pub fn check_user_name(name: &str) -> Result<(), String> {
    if name.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
        return Err("Usernames can't contain spaces or null characters".into());
    }
    if !(1..=MAX_USER_NAME_BYTES).contains(&name.len()) {
        return Err(format!("Usernames are 1 to {MAX_USER_NAME_BYTES} bytes long"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_name_is_safe_as_a_file_name() {
        let is_valid = |name: &str| check_tenant_name(name).is_ok();
        assert!(["a", "Team-7", "eu.shop_2"].into_iter().all(is_valid));
        assert!(
            !["", ".", "..", "-x", "a/b", "a b", "a\"", "é", "a\0", &"a".repeat(65)]
                .into_iter()
                .any(is_valid)
        );
    }
}
