//! The series by script.

use shards::{Counter, Engine, Moment, RunningScript, Tenant, Totals};

use super::busiest::{Busiest, Counts, Identity};
use super::page::{Page, Series, seconds};

/// In the order of [`Counts`].
#[rustfmt::skip]
const FAMILIES: [(&str, Counter, &str); 6] = [
    ("moonshard_script_seconds_total", Counter::ScriptNanos, "Time from the start of runs to their end, reruns included."),
    ("moonshard_script_calls_total", Counter::ScriptCalls, "Calls that have ended."),
    ("moonshard_script_errors_total", Counter::ScriptErrors, "Calls that raised or returned an error."),
    ("moonshard_script_kills_total", Counter::ScriptKills, "Calls that were stopped by request or by a limit."),
    ("moonshard_script_reruns_total", Counter::ScriptReruns, "Runs that were rolled back, and repeated with more slices."),
    ("moonshard_script_noscript_total", Counter::ScriptMisses, "Calls that got NOSCRIPT."),
];

pub(super) fn write(
    page: &mut Page,
    engine: &Engine,
    tenant: &Tenant,
    totals: &Totals,
    busiest: &mut Busiest,
) {
    let scripts = engine.script_figures(tenant).into_iter().map(|script| {
        let usage = script.usage;
        let counts = [usage.total_nanos, usage.calls, usage.errors, usage.kills, usage.reruns, usage.misses];
        (usage.serial, Identity::new(script.digest, script.name), counts)
    });
    busiest.update(scripts, FAMILIES.map(|(_, counter, _)| totals[counter]), Moment::now());
    for (identity, counts) in busiest.named() {
        write_counts(labelled(page, tenant, identity), counts);
    }
    write_counts(labelled_as_rest(page, tenant), busiest.rest());
}

/// The series of the rest is always there. It has the age of code that is only being loaded, which has no name yet.
pub(super) fn write_oldest_run(page: &mut Page, tenant: &Tenant, runs: &[RunningScript]) {
    let write_age = |mut series: Series<'_>, run: Option<&RunningScript>| {
        series.gauge(
            "moonshard_script_running_age_seconds",
            run.map_or(0.0, |run| run.age.as_secs_f64()),
            "The age of the tenant's oldest running script. While none runs, there is only other, at 0.",
        );
    };
    if let Some((digest, run)) = runs.iter().find_map(|run| Some((run.digest?, run))) {
        write_age(labelled(page, tenant, &Identity::new(digest, run.name.clone())), Some(run));
    }
    write_age(labelled_as_rest(page, tenant), runs.iter().find(|run| run.digest.is_none()));
}

fn labelled_as_rest<'a>(page: &'a mut Page, tenant: &Tenant) -> Series<'a> {
    page.labelled(&[("tenant", tenant.name()), ("script", "other"), ("name", "all other scripts")])
}

fn labelled<'a>(page: &'a mut Page, tenant: &Tenant, identity: &Identity) -> Series<'a> {
    let (script, name) = identity.labels();
    page.labelled(&[("tenant", tenant.name()), ("script", &script), ("name", &name)])
}

fn write_counts(mut series: Series<'_>, [nanos, counts @ ..]: Counts) {
    let [(name, _, help), families @ ..] = FAMILIES;
    series.counter(name, seconds(nanos), help);
    families.into_iter().zip(counts).for_each(|((name, _, help), count)| series.counter(name, count, help));
}
