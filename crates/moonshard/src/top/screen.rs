//! Draws the view: four tables, the busiest rows first, between a heading and a line of keys.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{self, Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Row, StatefulWidget, Table, TableState, Widget};
use shards::Histogram;

use super::sample::Change;
use super::state::State;
use super::units::{bytes, count, micros, percent, ratio};

/// A title and a row of headings.
const TABLE_TOP: usize = 2;
/// For output that is not to a terminal.
const TEXT_WIDTH: u16 = 110;
const MAX_TEXT_ROWS: usize = 20;
/// A narrow terminal loses its last columns rather than have names shorter than this.
const MIN_NAME_WIDTH: u16 = 8;

/// The heading, the width, and what fills a cell. Columns of a fixed width are set to the right.
type Column = (&'static str, Constraint, fn(Change<'_>) -> String);

const TENANT: Column = ("TENANT", Fill(1), |row| row.tenant.into());
const DIGEST: Column = ("SCRIPT", Length(8), |row| row.now.text("digest").chars().take(8).collect());
const NAME: Column = ("NAME", Fill(2), |row| row.now.text("name").into());
const MEMORY: Column = ("MEMORY", Length(8), |row| bytes(row.now.number("memory")));
const ERRORS: Column = ("ERR/S", Length(6), |row| count(row.rate("errors")));

const TENANTS: &[Column] = &[
    TENANT,
    ("CPU", Length(5), |row| share(row, "cpu_us")),
    ("REQ/S", Length(6), |row| count(row.rate("requests"))),
    ("P99", Length(7), p99),
    ERRORS,
    ("REFUSED/S", Length(9), |row| count(row.rate("refusals"))),
    MEMORY,
    ("QUOTA", Length(5), |row| percent(row.now.number("memory"), row.now.number("maxmemory"))),
    ("KEYS", Length(6), |row| count(row.now.number("keys"))),
    ("CONNS", Length(6), |row| count(row.now.number("connections"))),
];

const SHARDS: &[Column] = &[
    ("SHARD", Length(5), |row| count(row.now.number("shard"))),
    ("BUSY", Length(5), |row| share(row, "busy_us")),
    ("BORROWED/S", Length(11), |row| count(row.rate("borrowed"))),
    ("FORWARDED/S", Length(12), |row| count(row.rate("forwarded"))),
    ("INBOX", Length(6), |row| count(row.now.number("queued"))),
    ("IDLE LUA", Length(9), |row| bytes(row.now.number("lua_memory"))),
];

const RUNNING: &[Column] = &[
    TENANT,
    DIGEST,
    NAME,
    ("AGE", Length(7), |row| micros(row.now.number("age_us"))),
    MEMORY,
    ("CLIENT", Length(8), |row| row.now.number("client").unwrap_or(0.0).to_string()),
    ("SHARDS", Length(10), |row| row.now.text("shards").into()),
];

const SCRIPTS: &[Column] = &[
    TENANT,
    DIGEST,
    NAME,
    ("TIME", Length(5), |row| share(row, "total_us")),
    ("CALL/S", Length(6), |row| count(row.rate("calls"))),
    ("MEAN", Length(6), |row| micros(ratio(row.growth("total_us"), row.growth("calls")))),
    ("WORST", Length(6), |row| micros(row.now.number("worst_us"))),
    ERRORS,
    ("RERUN/S", Length(7), |row| count(row.rate("reruns"))),
    ("KILLS", Length(5), |row| count(row.now.number("kills"))),
];

/// Of one core.
fn share(row: Change<'_>, microseconds: &str) -> String {
    percent(row.rate(microseconds), Some(1e6))
}

fn p99(row: Change<'_>) -> String {
    match row.latency_p99() {
        None => "-".into(),
        Some(f64::INFINITY) => format!(">{}", micros(Histogram::BOUNDS_US.last().map(|&bound| bound as f64))),
        bound => format!("<{}", micros(bound)),
    }
}

struct Section<'a> {
    title: &'static str,
    columns: &'static [Column],
    rows: Vec<Change<'a>>,
    selected: Option<usize>,
}

impl<'a> Section<'a> {
    /// Sorted by what the rows have cost in the interval, and then in all.
    fn by_cost(
        title: &'static str,
        columns: &'static [Column],
        mut rows: Vec<Change<'a>>,
        cost: &str,
    ) -> Self {
        rows.sort_by_cached_key(|row| {
            [row.rate(cost), row.now.number(cost)].map(|cost| -cost.unwrap_or(0.0) as i64)
        });
        Self { title, columns, rows, selected: None }
    }

    fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let mut needed = 0;
        let fitting = self.columns.iter().take_while(|(_, width, _)| {
            needed += 1 + if let Length(width) = *width { width } else { MIN_NAME_WIDTH };
            needed - 1 <= area.width
        });
        let columns = &self.columns[..fitting.count()];
        let row = |cell: &dyn Fn(&Column) -> String| {
            Row::new(columns.iter().map(|column| match column.1 {
                Length(_) => Line::from(cell(column)).right_aligned(),
                _ => Line::from(cell(column)),
            }))
        };
        let rows = self.rows.iter().take(usize::from(area.height) + self.selected.unwrap_or(0));
        let title = format!("{} ({}) ", self.title, self.rows.len());
        let table = Table::new(
            rows.map(|&change| row(&|(_, _, fill)| fill(change))),
            columns.iter().map(|&(_, width, _)| width),
        )
        .header(row(&|(heading, ..)| (*heading).into()).bold())
        .row_highlight_style(Style::new().reversed())
        .block(
            Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title.cyan().not_dim()),
        );
        StatefulWidget::render(table, area, buffer, &mut TableState::new().with_selected(self.selected));
    }
}

fn sections(state: &State) -> [Section<'_>; 4] {
    let (runs, selected) = state.running();
    [
        Section::by_cost("Tenants", TENANTS, state.daemon().list("tenants"), "cpu_us"),
        Section::by_cost("Shards", SHARDS, state.daemon().list("shards"), "busy_us"),
        Section { title: "Running scripts", columns: RUNNING, rows: runs, selected: Some(selected) },
        Section::by_cost("Costliest scripts", SCRIPTS, state.of_tenants("scripts"), "total_us"),
    ]
}

/// Deals lines out in turn to the tables that have more to show.
fn heights(sections: &[Section<'_>; 4], mut lines: u16) -> [u16; 4] {
    let mut heights = [0; 4];
    for round in 0..usize::from(lines) {
        for (height, section) in heights.iter_mut().zip(sections) {
            if lines > 0 && round < TABLE_TOP + section.rows.len().max(1) {
                (*height, lines) = (*height + 1, lines - 1);
            }
        }
    }
    heights
}

fn heading(state: &State) -> Line<'_> {
    match &state.trouble {
        None => format!("moonshard {} at {}", state.daemon().now.text("version"), state.address).bold(),
        Some(trouble) => format!("These figures are stale. {trouble}").red().bold(),
    }
    .into()
}

fn prompt(state: &State) -> Line<'_> {
    match (&state.doomed, &state.notice) {
        (Some(victim), _) => {
            format!("Kill {} of {} and roll it back? y/n", victim.name, victim.tenant).yellow().bold()
        }
        (_, Some(notice)) => notice.as_str().bold(),
        _ => "↑↓ choose a running script   k kill it   q quit".dim(),
    }
    .into()
}

pub(super) fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let [top, body, bottom] = Layout::vertical([Length(1), Fill(1), Length(1)]).areas(area);
    heading(state).render(top, buffer);
    let sections = sections(state);
    let areas: [Rect; 4] = Layout::vertical(heights(&sections, body.height).map(Length)).areas(body);
    sections.iter().zip(areas).for_each(|(section, area)| section.draw(area, buffer));
    prompt(state).render(bottom, buffer);
}

fn lines(state: &State, width: u16, height: u16) -> Vec<String> {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    draw(state, buffer.area, &mut buffer);
    let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).collect::<String>().trim_end().to_owned();
    (0..height).map(line).collect()
}

/// The screen without its line of keys, and as tall as it needs to be.
pub(super) fn as_text(state: &State) -> String {
    let tables = sections(state).map(|section| TABLE_TOP + section.rows.len().clamp(1, MAX_TEXT_ROWS));
    let height = 1 + tables.iter().sum::<usize>();
    lines(state, TEXT_WIDTH, height as u16 + 1)[..height].join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use ratatui::crossterm::event::KeyCode;
    use redis::{FromRedisValue, Value};

    use super::*;
    use crate::top::sample::Record;
    use crate::top::state::{Request, Victim};

    /// `fields` is `name=value` pairs, between spaces.
    fn record(fields: &str, lists: Vec<(&str, Vec<Value>)>) -> Value {
        let value = |text: &str| text.parse().map_or(Value::BulkString(text.into()), Value::Int);
        let fields = fields.split([' ', '=']).map(value);
        Value::Array(
            fields
                .chain(lists.into_iter().flat_map(|(name, list)| [value(name), Value::Array(list)]))
                .collect(),
        )
    }

    /// The daemon after so many seconds of steady work, with these runs in the busy tenant.
    fn sample(seconds: i64, runs: &[&str]) -> Record {
        let flat = |fields: &str| record(fields, vec![]);
        let (calls, time_us) = (seconds * 25_000, seconds * 500_000);
        let script = format!(
            "digest=abcdef0123 name=limiter calls={calls} errors=0 kills=2 reruns=0 total_us={time_us} worst_us=1500"
        );
        let run = |run| {
            flat(&format!(
                "run={run} digest=fedcba9876 name=\x1bspin shards=0,1 client=7 age_us=2500000 memory=900"
            ))
        };
        let busy = format!(
            "tenant=acme requests={calls} errors={seconds} refusals=0 cpu_us={time_us} memory=1572864 maxmemory=6291456 keys=1200 connections=50"
        );
        let lists = vec![
            ("latency", [calls / 2, 0, 0, calls / 2].map(Value::Int).into()),
            ("running", runs.iter().map(run).collect()),
            ("scripts", vec![flat(&script)]),
        ];
        let tenants =
            vec![flat("tenant=idle requests=0 cpu_us=0 memory=0 maxmemory=0"), record(&busy, lists)];
        let shard =
            flat(&format!("shard=0 queued=3 busy_us={time_us} borrowed={calls} forwarded=0 lua_memory=2048"));
        let whole = format!("version=v1 time_us={}", seconds * 1_000_000);
        Record::from_redis_value(record(&whole, vec![("shards", vec![shard]), ("tenants", tenants)])).unwrap()
    }

    fn watching(runs: &[&str]) -> State {
        let mut state = State::new("db:6379".into(), sample(1, &[]));
        state.update(Ok(sample(3, runs)));
        state
    }

    #[test]
    fn rates_fit_eighty_columns() {
        let shown = lines(&watching(&["7-1"]), 80, 15).join("\n") + "\n";
        assert_eq!(shown, include_str!("screen.txt"), "\n{shown}");
    }

    #[test]
    fn any_size_of_terminal_will_do() {
        let state = watching(&["7-1", "8-1"]);
        for (width, height) in [(0, 0), (1, 1), (5, 40), (200, 3), (30, 9)] {
            assert_eq!(lines(&state, width, height).len(), usize::from(height));
        }
        assert_eq!(lines(&state, 30, 15)[3], "acme        50%    25k    <1ms");
    }

    #[test]
    fn a_restart_or_a_lost_link_shows_no_false_rates() {
        let mut state = watching(&[]);
        state.update(Err("connection refused".into()));
        assert!(as_text(&state).starts_with("These figures are stale. connection refused\n"));
        state.update(Ok(sample(0, &[])));
        assert!(!as_text(&state).contains("stale") && !as_text(&state).contains("25k"));
    }

    #[test]
    fn a_kill_needs_a_yes_and_hits_the_run_that_was_chosen() {
        let mut state = watching(&["7-1", "8-1"]);
        let [k, n, y] = ['k', 'n', 'y'].map(KeyCode::Char);
        for key in [y, KeyCode::Down, KeyCode::Down, k, n, y, k] {
            assert_eq!(state.press(key.into()), None);
        }
        assert_eq!(lines(&state, 80, 15)[14], "Kill spin of acme and roll it back? y/n");
        state.update(Ok(sample(4, &["7-1", "9-1"])));
        let victim = Victim { tenant: "acme".into(), run: "8-1".into(), name: "\x1bspin".into() };
        assert_eq!(state.press(y.into()), Some(Request::Kill(victim)));
    }
}
