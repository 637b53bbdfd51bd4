//! Turns the `user` lines of a redis.conf into the users of the tenant `default`.

use shards::Action;
use shards::access::Profile;

use crate::config::file::hashed;

/// A user's rules, with no password in them. As on Redis, they start from a user that may do nothing.
pub(super) fn rules(words: &[Vec<u8>], catalog: &commands::Catalog<Action>) -> Result<String, String> {
    let mut rules = vec!["reset".to_owned()];
    for word in words {
        let rule = hashed(word).ok_or("a rule is not UTF-8 text")?;
        // Rules are kept with spaces between them, so this would become several.
        if rule.contains(char::is_whitespace) && !rule.starts_with('(') {
            return Err(format!("the rule {rule:?} has a space in it"));
        }
        rules.push(rule);
    }
    Profile::default().apply(&rules, catalog).map_err(|error| error.to_string())?;
    Ok(rules.join(" "))
}

/// Whether it was meant to administer the server, which here takes an operator.
pub(super) fn is_administrator(rules: &str) -> bool {
    rules.split(' ').fold(false, |is_so, rule| match rule.to_ascii_lowercase().as_str() {
        "+@all" | "allcommands" | "+@admin" => true,
        "-@all" | "nocommands" | "-@admin" | "-@dangerous" | "reset" => false,
        _ => is_so,
    })
}

pub(super) fn is_open(rules: &str, catalog: &commands::Catalog<Action>) -> bool {
    let mut profile = Profile::default();
    profile.apply(&rules.split_whitespace().collect::<Vec<_>>(), catalog).is_ok() && profile.is_open()
}
