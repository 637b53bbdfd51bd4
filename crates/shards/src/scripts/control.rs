//! The commands that show and stop running scripts, and say what scripts have cost. None needs a slice.

use std::cmp::Reverse;
use std::sync::Arc;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::{is, parse_i64};
use commands::{Command, CommandError, Keys};
use resp::{Reply, RespWriter};

use super::runs::Run;
use crate::clock::Moment;
use crate::executor::{Context, Outcome};
use crate::table::{Action, Row};

const NOT_BUSY: &str = "NOTBUSY No scripts in execution right now.";

pub(super) fn commands() -> Vec<Row> {
    vec![
        Command::new("script|kill", AtLeast(2), NONE, Keys::None, Action::wire(kill)).help(
            "[SHARD <n>]",
            "Stop and roll back the scripts that are past lua-time-limit, or at once the one on a shard.",
        ),
        Command::new("function|kill", Exactly(2), NONE, Keys::None, Action::wire(kill))
            .help("", "Stop and roll back the scripts and functions that are past lua-time-limit."),
        Command::new("script|running", Exactly(2), RANDOM, Keys::None, Action::wire(running))
            .help("", "List the scripts and functions that are running."),
        Command::new("script|stats", Exactly(2), RANDOM, Keys::None, Action::wire(stats))
            .help("", "Show what each script and function has cost, the costliest first."),
        Command::new("function|stats", Exactly(2), RANDOM, Keys::None, Action::wire(function_stats))
            .help("", "Show the running function, and count the libraries."),
    ]
}

fn kill(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (engine, tenant) = (context.engine().clone(), context.tenant().clone());
    let mut runs = tenant.runs.list();
    let at_once = match args[2..] {
        [] => false,
        [keyword, shard] if is(keyword, "shard") => {
            let shard = usize::try_from(parse_i64(shard)?).ok().filter(|&shard| shard < engine.shards());
            let shard =
                shard.ok_or_else(|| format!("ERR shards are numbered from 0 to {}", engine.shards() - 1))?;
            runs.retain(|run| run.progress().slices.contains(shard));
            true
        }
        _ => return Err(CommandError::arity("script|kill").into()),
    };
    // A transaction that has this command holds every slice, so it finds nothing and never waits.
    if runs.is_empty() {
        return Err(NOT_BUSY.into());
    }
    let mut reply = RespWriter::new(out.protocol());
    let condemn = move |runs: &[Arc<Run>]| {
        let is_due = |run: &&Arc<Run>| !run.progress().has_ended && (at_once || run.progress().is_overdue);
        runs.iter().filter(is_due).for_each(|run| engine.kill(run));
    };
    // What is due goes now, even if the client does not stay for the answer.
    condemn(&runs);
    context.caller.wait = Some(Box::pin(async move {
        let (has_ended, is_condemned) =
            (|run: &Arc<Run>| run.progress().has_ended, |run: &Arc<Run>| run.is_condemned());
        tenant
            .runs
            .wait_until(|| {
                condemn(&runs);
                runs.iter().any(is_condemned) || runs.iter().all(has_ended)
            })
            .await;
        runs.retain(is_condemned);
        tenant.runs.wait_until(|| runs.iter().all(has_ended)).await;
        if runs.iter().any(|run| run.progress().was_killed) {
            reply.ok()
        } else {
            reply.error(NOT_BUSY.as_bytes())
        }
        reply
    }));
    Ok(())
}

fn write_figures(figures: &[(&str, u64)], out: &mut RespWriter) {
    for &(name, figure) in figures {
        out.text(name);
        out.integer(figure as i64);
    }
}

fn age_ms(run: &Run) -> u64 {
    Moment::now().nanos_since(run.started) / 1_000_000
}

fn running(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let runs = context.tenant().runs.list();
    out.array(runs.len());
    for run in runs {
        let progress = run.progress();
        out.map(6);
        write_figures(&[("shard", progress.slices.lowest().unwrap_or(run.thread) as u64)], out);
        out.text(if run.is_function { "function" } else { "digest" });
        out.text(&run.name);
        write_figures(
            &[("client", run.client), ("age_ms", age_ms(&run)), ("memory", progress.memory_bytes as u64)],
            out,
        );
        out.text("shards");
        out.array(progress.slices.iter().count());
        progress.slices.iter().for_each(|index| out.count(index));
    }
    Ok(())
}

fn stats(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let scripts = context.engine().registry.entries(context.tenant().id).into_iter();
    let mut rows: Vec<_> =
        scripts.map(|entry| ("digest", entry.script.digest().to_string(), entry.usage.totals())).collect();
    for loaded in context.tenant().functions().libraries() {
        let functions = loaded.library.functions().iter().zip(&loaded.usage);
        rows.extend(functions.map(|(function, usage)| ("function", function.name.clone(), usage.totals())));
    }
    rows.sort_by_key(|(_, _, totals)| Reverse(totals.total_nanos));
    out.array(rows.len());
    for (kind, name, totals) in rows {
        let figures = [
            ("calls", totals.calls),
            ("errors", totals.errors),
            ("kills", totals.kills),
            ("reruns", totals.reruns),
            ("total_us", totals.total_nanos / 1000),
            ("worst_us", totals.worst_nanos / 1000),
            ("spanned_shards", totals.spanning),
        ];
        out.map(1 + figures.len());
        out.text(kind);
        out.text(&name);
        write_figures(&figures, out);
        context.executor.db.pace(16);
    }
    Ok(())
}

fn function_stats(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.map(2);
    out.text("running_script");
    match context.tenant().runs.list().into_iter().find(|run| run.is_function) {
        Some(run) => {
            out.map(3);
            ["name", &run.name, "command"].into_iter().for_each(|text| out.text(text));
            out.array(2);
            ["fcall", &run.name].into_iter().for_each(|text| out.text(text));
            write_figures(&[("duration_ms", age_ms(&run))], out);
        }
        None => out.null(),
    }
    let functions = context.tenant().functions();
    out.text("engines");
    out.map(1);
    out.text("LUA");
    out.map(2);
    let (libraries, functions) = (functions.libraries().len() as u64, functions.function_count() as u64);
    write_figures(&[("libraries_count", libraries), ("functions_count", functions)], out);
    Ok(())
}
