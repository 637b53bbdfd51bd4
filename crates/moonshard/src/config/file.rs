//! Reads settings from TOML.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Config, ConfigError, find, settings};

impl Config {
    pub fn read_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path)
            .map_err(|error| ConfigError { place: name.clone(), problem: error.to_string() })?;
        self.read_toml(&name, &text)
    }

    fn read_toml(&mut self, file_name: &str, text: &str) -> Result<(), ConfigError> {
        let error_at = |offset: usize, problem| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            ConfigError { place: format!("{file_name}:{line}"), problem }
        };
        let table = DeTable::parse(text)
            .map_err(|error| error_at(error.span().unwrap_or_default().start, error.message().into()))?;
        for (key, value) in table.get_ref() {
            let applied = find(key.get_ref()).ok_or_else(|| unknown(key.get_ref())).and_then(|setting| {
                let value = as_text(value.get_ref()).and_then(|value| setting.set(self, &value));
                value.map_err(|problem| format!("{}: {problem}", setting.name))
            });
            applied.map_err(|problem| error_at(key.span().start, problem))?;
        }
        Ok(())
    }
}

fn unknown(key: &str) -> String {
    let nearest =
        settings().iter().map(|setting| setting.name).min_by_key(|name| strsim::levenshtein(name, key));
    format!("unknown setting {key:?}; the nearest is {:?}", nearest.unwrap_or_default())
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
        config.read_toml("m.toml", text).map(|()| config).map_err(|error| error.to_string())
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
}
