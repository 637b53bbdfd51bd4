//! Reads settings, tenants and users from TOML.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use shards::access::PasswordHash;
use toml::de::{DeTable, DeValue};

use super::definition::{unknown, unknown_in_tenant, unknown_setting};
use super::{
    Config, ConfigError, Definition, TenantEntry, UserEntry, check_tenant_name, check_user_name, find,
};
use crate::saved_text;

const USER_KEYS: [&str; 6] = ["password", "password-hash", "password-file", "rules", "operator", "failover"];
/// What a user with no rules may do.
pub const EVERY_RIGHT: &str = "~* &* +@all";

struct File<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

/// A key, where it is, and its value.
struct Item<'a> {
    key: &'a str,
    place: String,
    value: &'a DeValue<'a>,
}

impl<'a> Item<'a> {
    fn error(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError { place: self.place.clone(), problem: problem.into() }
    }

    fn text(&self) -> Result<String, ConfigError> {
        as_text(self.value).map_err(|problem| self.error(format!("{}: {problem}", self.key)))
    }

    fn table(&self) -> Result<&'a DeTable<'a>, ConfigError> {
        let expected = "expected a table, as in [tenants.NAME] and [tenants.NAME.users.NAME]";
        self.value.as_table().ok_or_else(|| self.error(format!("{:?}: {expected}", self.key)))
    }

    /// One string, or several.
    fn strings(&self) -> Result<Vec<&str>, ConfigError> {
        let strings = match self.value {
            DeValue::Array(items) => items.iter().map(|item| item.get_ref().as_str()).collect(),
            value => value.as_str().map(|text| vec![text]),
        };
        let strings = strings.filter(|strings: &Vec<_>| !strings.is_empty() && !strings.contains(&""));
        strings.ok_or_else(|| self.error(format!("{}: expected text in quotes that is not empty", self.key)))
    }
}

impl Config {
    pub fn read_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let bytes = saved_text::read(path)
            .map_err(|problem| ConfigError { place: path.display().to_string(), problem })?;
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            let problem = "this line is not UTF-8, which TOML must be; save the file as UTF-8".into();
            ConfigError { place: format!("{}:{line}", path.display()), problem }
        })?;
        self.read_toml(path, text)
    }

    fn read_toml(&mut self, path: &Path, text: &str) -> Result<(), ConfigError> {
        let file = File { path, line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect() };
        let table = DeTable::parse(text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            let line = text.split('\n').nth(file.line_index(offset)).unwrap_or_default();
            let hint = syntax_hint(line).map(|hint| format!("; {hint}")).unwrap_or_default();
            ConfigError { place: file.place(offset), problem: format!("{}{hint}", error.message()) }
        })?;
        let mut declared = Definition::default();
        for item in file.keys(table.get_ref())? {
            if item.key.eq_ignore_ascii_case("tenants") {
                file.members_of(item.table()?)
                    .iter()
                    .try_for_each(|tenant| file.read_tenant(tenant, &mut declared))?;
            } else {
                let setting = find(item.key).ok_or_else(|| item.error(unknown_setting(item.key)))?;
                self.give(setting, &item.text()?, &item.place)
                    .map_err(|problem| item.error(format!("{}: {problem}", setting.name)))?;
            }
        }
        self.declared = Arc::new(declared);
        Ok(())
    }
}

impl File<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.line_index(offset) + 1)
    }

    fn line_index(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset)
    }

    /// In the order of the file, so that the first mistake is the one reported.
    fn members_of<'a>(&self, table: &'a DeTable<'a>) -> Vec<Item<'a>> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let items = pairs.into_iter().map(|(key, value)| Item {
            key: key.get_ref(),
            place: self.place(key.span().start),
            value: value.get_ref(),
        });
        items.collect()
    }

    /// Members that are named by our own words. TOML does not know that two spellings of one are the same.
    fn keys<'a>(&self, table: &'a DeTable<'a>) -> Result<Vec<Item<'a>>, ConfigError> {
        let (items, mut seen) = (self.members_of(table), HashSet::new());
        for item in &items {
            let name = find(item.key).map_or(item.key, |setting| setting.name).to_ascii_lowercase();
            if let Some(name) = seen.replace(name) {
                return Err(item.error(format!("{name} is given twice")));
            }
        }
        Ok(items)
    }

    fn read_tenant(&self, tenant: &Item<'_>, declared: &mut Definition) -> Result<(), ConfigError> {
        check_tenant_name(tenant.key).map_err(|problem| tenant.error(problem))?;
        let mut entry = TenantEntry { place: Some(tenant.place.clone()), ..TenantEntry::default() };
        for item in self.keys(tenant.table()?)? {
            if !item.key.eq_ignore_ascii_case("users") {
                // A misspelt `users` is a table, and should hear of its name and not of its type.
                find(item.key).ok_or_else(|| item.error(misplaced_in_tenant(item.key)))?;
                entry.set(item.key, Some(&item.text()?)).map_err(|problem| item.error(problem))?;
                continue;
            }
            for user in self.members_of(item.table()?) {
                check_user_name(user.key).map_err(|problem| user.error(problem))?;
                let (rules, place) = (self.read_rules(&user)?, Some(user.place.clone()));
                if let Some(other) = declared
                    .users
                    .insert(user.key.into(), UserEntry { tenant: tenant.key.into(), rules, place })
                {
                    let problem = format!(
                        "user {:?} is in tenant {:?} already; user names are unique across tenants",
                        user.key, other.tenant
                    );
                    return Err(user.error(problem));
                }
            }
        }
        declared.tenants.insert(tenant.key.into(), entry);
        Ok(())
    }

    /// All that is said of a user, as ACL rules.
    fn read_rules(&self, user: &Item<'_>) -> Result<String, ConfigError> {
        let (mut hashes, mut rules, mut ranks) = (Vec::new(), EVERY_RIGHT.to_owned(), String::new());
        for item in self.keys(user.table()?)? {
            match item.key.to_ascii_lowercase().as_str() {
                "password" => {
                    hashes.extend(item.strings()?.iter().map(|text| PasswordHash::of(text.as_bytes())))
                }
                "password-hash" => {
                    for text in item.strings()? {
                        let hash = PasswordHash::from_hex(text.trim().to_ascii_lowercase().as_bytes());
                        hashes.push(hash.ok_or_else(|| {
                            item.error("password-hash: expected a SHA-256 in 64 hex digits")
                        })?);
                    }
                }
                "password-file" => {
                    for name in item.strings()? {
                        let hash = self.read_password(name);
                        hashes.push(
                            hash.map_err(|problem| item.error(format!("password-file: {name}: {problem}")))?,
                        );
                    }
                }
                "rules" => {
                    rules = item
                        .strings()?
                        .join(" ")
                        .split_whitespace()
                        .filter_map(|rule| hashed(rule.as_bytes()))
                        .collect::<Vec<_>>()
                        .join(" ")
                }
                rank @ ("operator" | "failover") => {
                    if item
                        .value
                        .as_bool()
                        .ok_or_else(|| item.error(format!("{rank}: expected true or false")))?
                    {
                        ranks += &format!(" {rank}");
                    }
                }
                _ => return Err(item.error(misplaced_in_user(item.key))),
            }
        }
        // After the rules, so that a `nopass` or `reset` among those cannot drop them.
        let passwords: String = hashes.iter().map(|hash| format!(" #{hash}")).collect();
        Ok(format!("on nopass {rules}{passwords}{ranks}"))
    }

    /// `name` is relative to the file. Editors add blanks at the end that nobody sees.
    fn read_password(&self, name: &str) -> Result<PasswordHash, String> {
        match saved_text::read(&self.path.with_file_name("").join(name))?.trim_ascii_end() {
            [] => Err("the file is empty".into()),
            password => Ok(PasswordHash::of(password)),
        }
    }
}

/// A likely reason why a line is not TOML.
fn syntax_hint(line: &str) -> Option<String> {
    // Text that is pasted from a page has these, and they look like the plain ones.
    let is_odd = |letter: char| letter.is_whitespace() && !letter.is_ascii() || "“”‘’".contains(letter);
    if let Some(letter) = line.chars().find(|&letter| is_odd(letter)) {
        return Some(format!("the line has U+{:04X}, which is no plain space or quote", u32::from(letter)));
    }
    let is_directive = !line.contains('=') && line.split_whitespace().count() > 1;
    is_directive.then(|| "if this is a redis.conf, moonshard config from-redis converts it".into())
}

/// The same rule with no password in it, if it is text.
pub(super) fn hashed(rule: &[u8]) -> Option<String> {
    match rule {
        [b'>', password @ ..] => Some(format!("#{}", PasswordHash::of(password))),
        [b'<', password @ ..] => Some(format!("!{}", PasswordHash::of(password))),
        _ => String::from_utf8(rule.into()).ok(),
    }
}

fn misplaced_in_tenant(key: &str) -> String {
    if USER_KEYS.contains(&key) {
        return format!("{key} belongs under [tenants.NAME.users.NAME]");
    }
    unknown_in_tenant(key, &["users"])
}

fn misplaced_in_user(key: &str) -> String {
    match find(key) {
        Some(_) => format!("{key} is a setting, and belongs above the first table or under [tenants.NAME]"),
        None => unknown("key of a user", key, USER_KEYS.into_iter()),
    }
}

/// The value as a flag would give it.
fn as_text(value: &DeValue<'_>) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Boolean(is_on) => Ok(if *is_on { "yes" } else { "no" }.into()),
        DeValue::Array(items) => {
            Ok(items.iter().map(|item| as_text(item.get_ref())).collect::<Result<Vec<_>, _>>()?.join(" "))
        }
        other => Err(format!("expected a string, an integer or a boolean, found {}", other.type_str())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config, String> {
        let mut config = Config::default();
        config.read_toml(Path::new("m.toml"), text).map(|()| config).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_as_windows_saves_it() {
        let config =
            read("\u{feff}port = 7_000\r\nMaxMemory = \"1MB\"\r\ndeterministic-scripts = true\r\n").unwrap();
        assert_eq!(
            (config.port, config.tenant.maxmemory, config.tenant.deterministic_scripts),
            (7000, 1 << 20, true)
        );
    }

    #[test]
    fn an_error_names_the_line_and_the_cause() {
        assert_eq!(
            read("\n\nshard = 2").unwrap_err(),
            r#"m.toml:3: unknown setting "shard"; the nearest is "shards""#
        );
        assert_eq!(
            read("port = 70000").unwrap_err(),
            "m.toml:1: port: argument must be between 0 and 65535 inclusive"
        );
        assert!(read("port 6379").unwrap_err().ends_with("config from-redis converts it"));
        assert!(read("\nport = ").unwrap_err().starts_with("m.toml:2: "));
    }

    #[test]
    fn a_mistake_about_a_tenant_or_user_names_its_line() {
        let cases = [
            ("[tenants.a]\nshards = 2", "2: shards is a setting of the whole daemon"),
            ("[tenants.a]\n\nmaxmemory = 'lots'", "3: maxmemory: argument must be a memory value"),
            ("[tenants.'../x']", "1: a tenant's name is"),
            (
                "[tenants.a.users.u]\npasword = 'x'",
                r#"2: unknown key of a user "pasword"; the nearest is "password""#,
            ),
            ("[tenants.a.users.u]\npassword = ''", "2: password: expected text"),
            ("[tenants.a.users.u]\npassword = 1234", "2: password: expected text"),
            ("[tenants.a.users.u]\npassword-hash = 'abc'", "2: password-hash: expected a SHA-256"),
            ("[tenants.a.users.u]\n[tenants.b.users.u]", r#"2: user "u" is in tenant "a" already"#),
            ("[tenants.a]\npassword = 'x'", "2: password belongs under [tenants.NAME.users.NAME]"),
            ("[tenants.a.users.u]\nmaxmemory = 1", "2: maxmemory is a setting, and belongs above"),
            ("[tenants.a]\nslaveof = ''\nReplicaOf = ''", "3: replicaof is given twice"),
            ("[tenants.a]\n[Tenants.b]", "2: tenants is given twice"),
            ("[[tenants]]", r#"1: "tenants": expected a table"#),
        ];
        for (text, start) in cases {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(&format!("m.toml:{start}")), "{error}");
        }
    }

    #[test]
    fn no_password_is_kept() {
        let config = read("[tenants.a.users.u]\npassword = 'hunter2'\nrules = '>swordfish +get'").unwrap();
        let hashes = [&b"hunter2"[..], b"swordfish"].map(PasswordHash::of);
        assert_eq!(config.declared.users["u"].rules, format!("on nopass #{} +get #{}", hashes[1], hashes[0]));
    }
}
