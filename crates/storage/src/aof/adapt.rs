//! Turns what Redis and Valkey write for themselves into commands that a client could send.

use commands::parse::is;
use resp::Args;

/// Makes a command from an append-only file or a replication stream fit to run here, with the same effect
/// on the data. Returns whether there is anything to run.
pub fn adapt(args: &mut Args<'_>) -> bool {
    match args[0] {
        // These only tune and fill the memory of idempotent producers, which is not kept.
        name if is(name, "xcfgset") || is(name, "xidmprecord") => return false,
        name if is(name, "xadd") || is(name, "xtrim") => drop_stream_options(args),
        // Valkey takes any word in its place.
        name if is(name, "hgetdel") && args.len() > 2 => args[2] = b"FIELDS",
        _ => {}
    }
    true
}

/// An approximate trim is written as the exact one that it came to, but keeps its `LIMIT`. An entry that is
/// written has passed the check for duplicates.
fn drop_stream_options(args: &mut Args<'_>) {
    let mut index = 2;
    loop {
        match *args.get(index..).unwrap_or_default() {
            [name, b"=" | b"~", _, ..] if is(name, "maxlen") || is(name, "minid") => index += 3,
            [name, _, ..] if is(name, "maxlen") || is(name, "minid") => index += 2,
            [name, _, ..] if is(name, "limit") || is(name, "idmpauto") => _ = args.drain(index..index + 2),
            [name, _, _, ..] if is(name, "idmp") => _ = args.drain(index..index + 3),
            [name, ..] if ["nomkstream", "keepref", "delref", "acked"].iter().any(|flag| is(name, flag)) => {
                index += 1
            }
            _ => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(line: &str) -> Option<String> {
        let mut args: Args<'_> = line.split(' ').map(str::as_bytes).collect();
        adapt(&mut args).then(|| String::from_utf8(args.join(&b' ')).unwrap())
    }

    #[test]
    fn options_go_but_fields_of_the_same_name_stay() {
        assert_eq!(
            adapted("xadd s minid = 5 limit 9 idmp p i 7-0 limit 3").unwrap(),
            "xadd s minid = 5 7-0 limit 3"
        );
        assert_eq!(
            adapted("XADD limit ACKED IDMPAUTO p MAXLEN 2 1-1 a b").unwrap(),
            "XADD limit ACKED MAXLEN 2 1-1 a b"
        );
        assert_eq!(adapted("xtrim s maxlen = 5 limit 100").unwrap(), "xtrim s maxlen = 5");
        assert_eq!(adapted("xadd").unwrap(), "xadd");
        assert_eq!(adapted("hgetdel h junk 1 f").unwrap(), "hgetdel h FIELDS 1 f");
        assert_eq!(adapted("xcfgset s idmp-duration 5"), None);
    }
}
