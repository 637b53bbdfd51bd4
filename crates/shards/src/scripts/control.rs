//! The commands that show and stop running scripts, and say what scripts have cost. None needs a slice.

use std::cmp::Reverse;
use std::sync::Arc;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::{is, parse_i64};
use commands::{Command, CommandError, Keys};
use resp::{Reply, RespWriter};
use scripting::Digest;

use super::runs::Run;
use crate::executor::{Context, Outcome};
use crate::figures::ScriptFigures;
use crate::table::{Action, Row};
use crate::tenant::Tenant;

const NOT_BUSY: &str = "NOTBUSY No scripts in execution right now.";

pub(super) fn commands() -> Vec<Row> {
    vec![
        Command::new("script|kill", AtLeast(2), NONE, Keys::None, Action::wire(kill)).help(
            "[SHARD <n> | RUN <id>] [TENANT <name>]",
            "Stop and roll back the scripts that are past lua-time-limit, or at once the one that is named.",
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

fn tenant_named(context: &Context<'_>, name: &[u8]) -> Result<Arc<Tenant>, CommandError> {
    let has_name = |tenant: &Arc<Tenant>| tenant.name().as_bytes() == name;
    if has_name(context.tenant()) {
        return Ok(context.tenant().clone());
    }
    // Only a transaction's own tenant is sure to have no run, whose end it could not wait for.
    if !context.caller.is_operator() || !context.may_wait() {
        return Err("NOPERM only an operator, outside a transaction, may kill another tenant's script".into());
    }
    context.engine().tenants().into_iter().find(has_name).ok_or("ERR no such tenant".into())
}

fn kill(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (tenant, choice) = match &args[2..] {
        [choice @ .., keyword, name] if is(keyword, "tenant") => (tenant_named(context, name)?, choice),
        choice => (context.tenant().clone(), choice),
    };
    let engine = context.engine().clone();
    let mut runs = tenant.runs.list();
    let at_once = match *choice {
        [] => false,
        [keyword, shard] if is(keyword, "shard") => {
            let shard = usize::try_from(parse_i64(shard)?).ok().filter(|&shard| shard < engine.shards());
            let shard =
                shard.ok_or_else(|| format!("ERR shards are numbered from 0 to {}", engine.shards() - 1))?;
            runs.retain(|run| run.progress().slices.contains(shard));
            true
        }
        [keyword, id] if is(keyword, "run") => {
            runs.retain(|run| run.id().as_bytes() == id);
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

/// Two fields: a script's digest or a function's name, and then the name that statistics know it by.
fn write_identity(digest: Option<Digest>, name: &str, is_function: bool, out: &mut RespWriter) {
    out.text(if is_function { "function" } else { "digest" });
    match digest.filter(|_| !is_function) {
        Some(digest) => out.bulk(&digest.hex()),
        None => out.text(name),
    }
    out.text("name");
    out.text(name);
}

fn running(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let runs = context.tenant().running_scripts();
    out.array(runs.len());
    for run in runs {
        out.map(8);
        write_figures(&[("shard", run.slices.lowest().unwrap_or(run.thread) as u64)], out);
        write_identity(run.digest, &run.name, run.is_function, out);
        let age_ms = run.age.as_millis() as u64;
        write_figures(
            &[("client", run.client), ("age_ms", age_ms), ("memory", run.memory_bytes as u64)],
            out,
        );
        out.text("shards");
        out.array(run.slices.iter().count());
        run.slices.iter().for_each(|index| out.count(index));
        ["run", &run.id].into_iter().for_each(|text| out.text(text));
    }
    Ok(())
}

fn stats(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let mut scripts = context.engine().script_figures(context.tenant());
    scripts.sort_by_key(|script| Reverse(script.usage.total_nanos));
    out.array(scripts.len());
    for ScriptFigures { digest, name, is_function, usage: totals } in scripts {
        let figures = [
            ("calls", totals.calls),
            ("errors", totals.errors),
            ("kills", totals.kills),
            ("reruns", totals.reruns),
            ("total_us", totals.total_nanos / 1000),
            ("worst_us", totals.worst_nanos / 1000),
            ("spanned_shards", totals.spanning),
            ("noscript", totals.misses),
        ];
        out.map(2 + figures.len());
        write_identity(Some(digest), &name, is_function, out);
        write_figures(&figures, out);
        context.executor.db.pace(16);
    }
    Ok(())
}

fn function_stats(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.map(2);
    out.text("running_script");
    match context.tenant().running_scripts().into_iter().find(|run| run.is_function) {
        Some(run) => {
            out.map(3);
            ["name", &run.name, "command"].into_iter().for_each(|text| out.text(text));
            out.array(2);
            ["fcall", &run.name].into_iter().for_each(|text| out.text(text));
            write_figures(&[("duration_ms", run.age.as_millis() as u64)], out);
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
