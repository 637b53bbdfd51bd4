//! `/metrics`, and the table of it in `docs/monitoring.md`, which `UPDATE_DOCS=1` rewrites.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use testkit::Endpoint;

use crate::harness::{Daemon, wait_for};
use crate::probes::{Probe, assert_has, http_get, http_get_with, key_on, spinning_on, text};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/monitoring.md");
const GRAFANA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/grafana");
const TABLE_HEAD: &str = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n";

struct Scrape(String);

impl Scrape {
    fn of(daemon: &Daemon) -> Self {
        Self(http_get(daemon, "/metrics").split_once("\r\n\r\n").unwrap().1.into())
    }

    /// By name and labels, without `moonshard_`.
    fn series(&self) -> BTreeMap<&str, f64> {
        let mut series = BTreeMap::new();
        for line in self.0.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, value) = line.strip_prefix("moonshard_").unwrap().rsplit_once(' ').unwrap();
            assert_eq!(series.insert(name, value.parse().unwrap()), None, "{name} is there twice");
        }
        series
    }

    /// The sum of a metric's series that have `label`.
    #[track_caller]
    fn sum(&self, metric: &str, label: &str) -> f64 {
        let is_wanted = |name: &str| name.split('{').next() == Some(metric) && name.contains(label);
        let values = self.series().into_iter().filter(|(name, _)| is_wanted(name)).map(|(_, value)| value);
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {metric} has {label}"))
    }
}

#[test]
fn requests_errors_and_scripts_are_counted() {
    let daemon = Daemon::start(&["--shards", "2", "--appendfsync", "always", "--maxmemory", "10mb"]);
    let (mut client, at_start) = (daemon.connect(), Scrape::of(&daemon));
    let script = "-- name: bump \"it\"\nreturn redis.call('incr', KEYS[1])";
    let digest = scripting::Digest::of(script.as_bytes()).to_string();
    client.ask(&format!("EVALSHA {digest} 1 n"));
    client.run(&["RPUSH list a"]);
    ["1 n", "1 n", "1 list"].into_iter().for_each(|rest| _ = client.eval(script, rest));
    let scrape = Scrape::of(&daemon);
    let named = format!(r#"script="{}",name="bump it""#, &digest[..8]);
    for (metric, label, value) in [
        ("requests_total", "default", 5.0),
        ("request_duration_seconds_count", "default", 5.0),
        ("request_duration_seconds_bucket", "+Inf", 5.0),
        ("errors_total", "NOSCRIPT", 1.0),
        ("errors_total", "WRONGTYPE", 1.0),
        ("keys", "default", 2.0),
        ("connections", "default", 1.0),
        ("memory_limit_bytes", "default", 10_485_760.0),
        ("script_calls_total", &named, 3.0),
        ("script_errors_total", &named, 1.0),
        ("script_noscript_total", &named, 1.0),
        ("script_calls_total", r#"script="other""#, 0.0),
        ("shard_requests_total", "", 5.0),
    ] {
        assert_eq!(scrape.sum(metric, label), value, "{metric} {label}");
    }
    for metric in ["cpu_seconds_total", "script_seconds_total", "journal_fsync_duration_seconds_count"] {
        assert!(scrape.sum(metric, "") > 0.0, "{metric}");
    }
    let at_start = at_start.series();
    assert!(scrape.series().keys().all(|name| at_start.contains_key(name) || name.contains(&named)));
    wait_for("Lua memory", || (Scrape::of(&daemon).sum("shard_lua_memory_bytes", "") > 0.0).then_some(()));
}

/// Without `moonshard_`.
fn metrics_in_alerts_and_dashboards() -> BTreeSet<String> {
    let files = ["alerts.yml", "dashboards/daemon.json", "dashboards/scripts.json", "dashboards/tenant.json"];
    let text = files.map(|file| std::fs::read_to_string(format!("{GRAFANA}/{file}")).unwrap()).concat();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter_map(|word| word.strip_prefix("moonshard_")).map(String::from).collect()
}

#[test]
fn all_that_alerts_and_dashboards_ask_for_is_there_from_the_start() {
    let wanted = metrics_in_alerts_and_dashboards();
    assert!(wanted.len() > 50);
    for journal in ["yes", "no"] {
        let daemon = Daemon::start(&["--shards", "2", "--appendonly", journal]);
        let fresh_daemon = Scrape::of(&daemon);
        daemon.connect().run(&["TENANT CREATE acme"]);
        let fresh_tenant = Scrape::of(&daemon);
        for metric in &wanted {
            let is_by_tenant = fresh_daemon.0.contains(&format!("moonshard_{metric}{{tenant="));
            let sums = [(&fresh_daemon, "default"), (&fresh_tenant, "acme")]
                .map(|(scrape, tenant)| scrape.sum(metric, if is_by_tenant { tenant } else { "" }));
            // Housekeeping takes CPU time.
            let is_count = metric.ends_with("_total") && metric != "cpu_seconds_total";
            if is_by_tenant && (is_count || metric.starts_with("script_")) {
                assert_eq!(sums, [0.0; 2], "{metric}");
            }
        }
    }
}

#[test]
fn a_runaway_and_those_behind_it_show_on_its_shard() {
    let daemon = Daemon::start(&["--shards", "2", "--lua-time-limit", "0"]);
    let (key, mut operator, mut waiter) = (key_on(1, 2), daemon.connect(), daemon.connect());
    let _spinner = spinning_on(&daemon, &key);
    waiter.send(&format!("GET {key}"));
    let scrape = wait_for("a long queue", || {
        Some(Scrape::of(&daemon)).filter(|scrape| scrape.sum("shard_inbox_depth", r#"shard="1""#) == 1.0)
    });
    let ages = [0, 1].map(|shard| scrape.sum("shard_running_script_age_seconds", &format!("\"{shard}\"")));
    assert!(ages[0] == 0.0 && ages[1] > 0.0 && scrape.sum("script_running_age_seconds", "default") > 0.0);
    let busy = |scrape: &Scrape| scrape.sum("shard_busy_seconds_total", "");
    wait_for("a busy thread", || (busy(&Scrape::of(&daemon)) > busy(&scrape) + 0.1).then_some(()));

    let run = text(operator.wait_for_script().field("run").unwrap());
    assert_has(&operator.ask(&format!("SCRIPT KILL RUN {run}0")), "NOTBUSY");
    operator.run(&[&format!("SCRIPT KILL RUN {run}")]);
    waiter.receive();
    let scrape = Scrape::of(&daemon);
    assert_eq!(scrape.sum("shard_requests_total", r#"shard="1",path="forwarded""#), 1.0);
    assert_eq!(["script_kills_total", "killed_scripts_total"].map(|metric| scrape.sum(metric, "")), [1.0; 2]);
    assert!(scrape.sum("shard_inbox_wait_seconds_sum", "") > 0.04);
    let slow = scrape.sum("request_duration_seconds_count", "")
        - scrape.sum("request_duration_seconds_bucket", "0.025");
    assert!(slow >= 2.0, "the wait counts as latency");
}

#[test]
fn series_are_bounded_and_counters_never_fall() {
    let daemon = Daemon::with_shards(2);
    let (mut client, mut before) = (daemon.connect(), Scrape::of(&daemon));
    let at_start = before.series().len();
    for round in 0..4 {
        for number in 100 * round..100 * (round + 1) {
            client.eval(&format!("-- {number} \\\"}} 1\nreturn redis.error_reply('CODE{number} x')"), "0");
        }
        client.ask("EVALSHA x 0");
        let scrape = Scrape::of(&daemon);
        let series = scrape.series();
        assert_eq!(series.len(), at_start + 16 * 6);
        for (name, earlier) in before.series().into_iter().filter(|(name, _)| name.contains("_total")) {
            assert!(series.get(name).is_none_or(|&value| value >= earlier), "{name} fell");
        }
        let errors = ["other", "NOSCRIPT"].map(|kind| scrape.sum("errors_total", kind));
        assert_eq!(errors, [100.0, 1.0].map(|each| each * f64::from(round + 1)));
        client.run(&["SCRIPT FLUSH", "CONFIG RESETSTAT"]);
        before = scrape;
    }
}

#[test]
fn series_come_and_go_with_their_tenant() {
    let daemon = Daemon::with_shards(1);
    let (mut operator, mut user) = (daemon.connect(), daemon.connect());
    operator.run(&["TENANT CREATE acme maxmemory 1", "ACL SETUSER ann tenant=acme on >pw +@all ~*"]);
    user.run(&["AUTH ann pw", "EVAL \"return 1\" 0"]);
    wait_for("a refusal", || user.query("SET k v").is_error().then_some(()));
    assert_eq!(Scrape::of(&daemon).sum("quota_refusals_total", r#"tenant="acme",quota="maxmemory""#), 1.0);
    operator.run(&["TENANT DROP acme", "TENANT CREATE acme"]);
    assert_eq!(Scrape::of(&daemon).sum("script_calls_total", "acme"), 0.0);
    operator.run(&["TENANT DROP acme"]);
    assert!(!Scrape::of(&daemon).0.contains("acme"));
}

#[test]
fn a_token_guards_all_that_could_show_a_name() {
    let daemon = Daemon::start(&["--metrics-token", "s3cret"]);
    for header in [
        "",
        "Authorization: Bearer s3cre\r\n",
        "Authorization: Bearer\r\n",
        "Authorization: Digest s3cret\r\n",
    ] {
        let response = http_get_with(&daemon, "/metrics", header);
        assert!(response.starts_with("HTTP/1.1 401") && !response.contains("moonshard_"), "{response}");
        assert_has(&response, "www-authenticate: Bearer");
    }
    assert_has(
        &http_get_with(&daemon, "/metrics", "authorization: bearer s3cret\r\n"),
        "moonshard_build_info",
    );
    assert_has(&http_get(&daemon, "/readyz?primary=default"), "401 Unauthorized");
    assert_has(
        &http_get_with(&daemon, "/readyz?primary=default", "Authorization: Bearer s3cret\r\n"),
        "200 OK",
    );
    assert_has(&http_get(&daemon, "/readyz"), "200 OK");
    assert_has(&http_get(&daemon, "/healthz"), "200 OK");
    assert!(!daemon.connect().ask("CONFIG GET *").contains("s3cret"));
}

#[test]
fn a_script_has_its_name_in_every_listing() {
    let daemon = Daemon::start(&["--shards", "1", "--slowlog-log-slower-than", "0"]);
    let (mut client, script) = (daemon.connect(), "#!lua\r\n-- name: mill\r\nwhile ARGV[1] do end");
    let digest = scripting::Digest::of(script.as_bytes());
    client.eval(script, "0");
    assert_has(&client.ask("SLOWLOG GET 1"), &format!("{digest} mill"));
    client.run(&[&format!("EVALSHA {digest} 0")]);
    assert_has(&client.ask("SLOWLOG GET 1"), &format!("{digest} -- mill"));
    assert_eq!(text(client.query("SCRIPT STATS").items()[0].field("name").unwrap()), "mill");
    client.send(&format!("EVALSHA {digest} 0 forever"));
    assert_eq!(text(daemon.connect().wait_for_script().field("name").unwrap()), "mill");
}

fn table(scrape: &Scrape) -> String {
    let notes = |kind| -> BTreeMap<_, _> {
        scrape.0.lines().filter_map(|line| line.strip_prefix(kind)?.split_once(' ')).collect()
    };
    let (helps, series) = (notes("# HELP moonshard_"), scrape.series());
    let mut rows = BTreeSet::new();
    for (name, kind) in notes("# TYPE moonshard_") {
        let start = format!("{name}{}{{", if kind == "histogram" { "_sum" } else { "" });
        let labels = series.keys().find_map(|series| series.strip_prefix(&start)).unwrap_or_default();
        let labels: Vec<_> = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0)).collect();
        let group = ["script", "shard", "tenant"].map(|label| labels.contains(&label));
        rows.insert((group, name, kind, labels.join(", "), helps[name]));
    }
    rows.into_iter().fold(TABLE_HEAD.into(), |mut table, (_, name, kind, labels, help)| {
        writeln!(table, "| `moonshard_{name}` | {kind} | {labels} | {help} |").unwrap();
        table
    })
}

#[test]
fn the_table_of_metrics_is_current() {
    let daemon = Daemon::with_shards(1);
    let kept = std::fs::read_to_string(PAGE).unwrap();
    let (before, rest) = kept.split_once(TABLE_HEAD).unwrap();
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    let page = format!("{before}{}{after}", table(&Scrape::of(&daemon)));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, page).unwrap();
    }
    assert!(
        kept == page,
        "docs/monitoring.md is stale; run UPDATE_DOCS=1 cargo test -p moonshard --test daemon metrics"
    );
}
