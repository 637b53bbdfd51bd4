//! What the view remembers, and what keys do to it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::sample::{Change, Record};

/// One run, so that a kill cannot hit another that has taken its row meanwhile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Victim {
    pub(super) tenant: String,
    pub(super) run: String,
    pub(super) name: String,
}

impl Victim {
    fn of(run: Change<'_>) -> Self {
        let name =
            Some(run.now.text("name")).filter(|name| !name.is_empty()).unwrap_or(run.now.text("digest"));
        Self { tenant: run.tenant.into(), run: run.now.text("run").into(), name: name.into() }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    Quit,
    Kill(Victim),
}

pub(super) struct State {
    pub(super) address: String,
    latest: Record,
    previous: Option<Record>,
    /// Why the latest sample is stale.
    pub(super) trouble: Option<String>,
    selected: Option<Victim>,
    /// Its kill awaits a yes.
    pub(super) doomed: Option<Victim>,
    /// How the last kill went.
    pub(super) notice: Option<String>,
}

impl State {
    pub(super) fn new(address: String, latest: Record) -> Self {
        Self { address, latest, previous: None, trouble: None, selected: None, doomed: None, notice: None }
    }

    pub(super) fn update(&mut self, sample: Result<Record, String>) {
        self.trouble =
            sample.map(|sample| self.previous = Some(std::mem::replace(&mut self.latest, sample))).err();
    }

    pub(super) fn daemon(&self) -> Change<'_> {
        Change::between(self.previous.as_ref(), &self.latest)
    }

    /// One of the lists that each tenant has, for all of them.
    pub(super) fn of_tenants(&self, list: &str) -> Vec<Change<'_>> {
        self.daemon().list("tenants").into_iter().flat_map(|tenant| tenant.list(list)).collect()
    }

    /// The running scripts, oldest first, and the index of the selected one.
    pub(super) fn running(&self) -> (Vec<Change<'_>>, usize) {
        let mut runs = self.of_tenants("running");
        runs.sort_by_key(|run| run.now.number("age_us").map(|age| -age as i64));
        let selected = runs.iter().position(|&run| Some(Victim::of(run)) == self.selected);
        (runs, selected.unwrap_or(0))
    }

    /// The running script that is so many rows from the selected one.
    fn victim(&self, rows: isize) -> Option<Victim> {
        let (runs, selected) = self.running();
        runs.get(selected.saturating_add_signed(rows)).or(runs.last()).copied().map(Victim::of)
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.notice = None;
        match (key.code, self.doomed.take()) {
            (KeyCode::Char('c'), _) if key.modifiers == KeyModifiers::CONTROL => return Some(Request::Quit),
            (KeyCode::Char('y' | 'Y'), Some(victim)) => return Some(Request::Kill(victim)),
            (_, Some(_)) => {}
            (KeyCode::Char('q') | KeyCode::Esc, _) => return Some(Request::Quit),
            (KeyCode::Up, _) => self.selected = self.victim(-1),
            (KeyCode::Down, _) => self.selected = self.victim(1),
            (KeyCode::Char('k'), _) => self.doomed = self.victim(0),
            _ => {}
        }
        None
    }

    pub(super) fn report_kill(&mut self, victim: &Victim, outcome: Result<(), String>) {
        self.notice = Some(match outcome {
            Ok(()) => format!("Killed {} of {}, and rolled it back.", victim.name, victim.tenant),
            Err(error) => format!("Not killed: {error}"),
        });
    }
}
