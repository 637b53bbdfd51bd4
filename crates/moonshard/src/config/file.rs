//! Reads settings, tenants and users from TOML.

use std::path::Path;
use std::sync::Arc;

use shards::access::PasswordHash;
use toml::de::{DeTable, DeValue};

use super::definition::{unknown, unknown_in_tenant, unknown_setting};
use super::{
    Config, ConfigError, Definition, TenantEntry, UserEntry, check_tenant_name, check_user_name, find,
};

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

impl Item<'_> {
    fn error(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError { place: self.place.clone(), problem: problem.into() }
    }

    fn text(&self) -> Result<String, ConfigError> {
        as_text(self.value).map_err(|problem| self.error(format!("{}: {problem}", self.key)))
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
        let bytes = crate::saved_text::read(path)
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
            // Text that is pasted from a page has these, and they look like the plain ones.
            let odd = line
                .chars()
                .find(|&letter| letter.is_whitespace() && !letter.is_ascii() || "“”‘’".contains(letter));
            let hint = odd.map(|letter| {
                format!("; the line has U+{:04X}, which is no plain space or quote", u32::from(letter))
            });
            ConfigError {
                place: file.place(offset),
                problem: format!("{}{}", error.message(), hint.unwrap_or_default()),
            }
        })?;
        let mut declared = Definition::default();
        for item in file.items(table.get_ref()) {
            if item.key.eq_ignore_ascii_case("tenants") {
                file.members(&item)?.iter().try_for_each(|tenant| file.read_tenant(tenant, &mut declared))?;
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
    fn items<'a>(&self, table: &'a DeTable<'a>) -> Vec<Item<'a>> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let items = pairs.into_iter().map(|(key, value)| Item {
            key: key.get_ref(),
            place: self.place(key.span().start),
            value: value.get_ref(),
        });
        items.collect()
    }

    fn members<'a>(&self, item: &Item<'a>) -> Result<Vec<Item<'a>>, ConfigError> {
        let expected = "expected a table, as in [tenants.NAME] and [tenants.NAME.users.NAME]";
        Ok(self
            .items(item.value.as_table().ok_or_else(|| item.error(format!("{:?}: {expected}", item.key)))?))
    }

    fn read_tenant(&self, tenant: &Item<'_>, declared: &mut Definition) -> Result<(), ConfigError> {
        check_tenant_name(tenant.key).map_err(|problem| tenant.error(problem))?;
        let mut entry = TenantEntry { place: Some(tenant.place.clone()), ..TenantEntry::default() };
        for item in self.members(tenant)? {
            if !item.key.eq_ignore_ascii_case("users") {
                // A misspelt `users` is a table, and should hear of its name and not of its type.
                find(item.key).ok_or_else(|| item.error(unknown_in_tenant(item.key, &["users"])))?;
                entry.set(item.key, Some(&item.text()?)).map_err(|problem| item.error(problem))?;
                continue;
            }
            for user in self.members(&item)? {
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
        for item in self.members(user)? {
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
                _ => return Err(item.error(unknown("key of a user", item.key, USER_KEYS.into_iter()))),
            }
        }
        let passwords: String = hashes.iter().map(|hash| format!(" #{hash}")).collect();
        Ok(format!("on nopass{passwords} {rules}{ranks}"))
    }

    /// `name` is relative to the file. Editors add a line break, and some a byte order mark.
    fn read_password(&self, name: &str) -> Result<PasswordHash, String> {
        let text = std::fs::read_to_string(self.path.with_file_name("").join(name))
            .map_err(|error| error.to_string())?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err("the file is empty".into()),
            password => Ok(PasswordHash::of(password.as_bytes())),
        }
    }
}

/// The same rule with no password in it, if it is text.
pub(super) fn hashed(rule: &[u8]) -> Option<String> {
    match rule {
        [b'>', password @ ..] => Some(format!("#{}", PasswordHash::of(password))),
        [b'<', password @ ..] => Some(format!("!{}", PasswordHash::of(password))),
        _ => String::from_utf8(rule.into()).ok(),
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
            ("[[tenants]]", r#"1: "tenants": expected a table"#),
        ];
        for (text, start) in cases {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(&format!("m.toml:{start}")), "{error}");
        }
    }

    /// `UPDATE_DOCS=1` rewrites the example.
    #[test]
    fn the_example_has_every_setting_with_its_default() {
        const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/moonshard.toml");
        let mut text = "# Every setting of moonshard, with its default. Each is also a flag, and flags override the file.\n\
            # SIGHUP reloads the file. For tenants and users, see tenants.toml.\n"
            .to_owned();
        let defaults = Config { shards: 4, daemon_maxmemory: 8 << 30, ..Config::default() };
        let parts = [
            (false, "The daemon"),
            (true, "The defaults for all tenants, which [tenants.NAME] may override"),
        ];
        for (is_per_tenant, title) in parts {
            text += &format!("\n## {title}\n");
            for setting in
                super::super::settings().iter().filter(|setting| setting.is_per_tenant == is_per_tenant)
            {
                let value = setting.get(&defaults);
                let value = match value.parse::<i64>() {
                    Ok(bytes) if bytes > 0 && bytes % (1 << 20) == 0 => format!("\"{}mb\"", bytes >> 20),
                    Ok(_) => value,
                    Err(_) => format!("{value:?}"),
                };
                let follows_machine = matches!(setting.name, "shards" | "daemon-maxmemory");
                let note = if follows_machine { " The default follows the machine." } else { "" };
                let restart = if setting.is_fixed { " A change needs a restart." } else { "" };
                text += &format!("\n# {}.{note}{restart}\n#{} = {value}\n", setting.help, setting.name);
            }
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(PATH, &text).unwrap();
        }
        let is_current = std::fs::read_to_string(PATH).unwrap() == text;
        assert!(
            is_current,
            "config/moonshard.toml is stale; run UPDATE_DOCS=1 cargo test -p moonshard --lib"
        );
        let uncommented = text
            .lines()
            .filter_map(|line| line.strip_prefix('#'))
            .filter(|line| line.starts_with(char::is_alphabetic));
        let config = read(&uncommented.collect::<Vec<_>>().join("\n")).unwrap();
        assert_eq!(Config { places: Arc::default(), ..config }, defaults);
    }

    #[test]
    fn no_password_is_kept() {
        let config = read("[tenants.a.users.u]\npassword = 'hunter2'\nrules = '>swordfish +get'").unwrap();
        let hashes = [&b"hunter2"[..], b"swordfish"].map(PasswordHash::of);
        assert_eq!(config.declared.users["u"].rules, format!("on nopass #{} #{} +get", hashes[0], hashes[1]));
    }
}
