//! Draws `docs/speed.svg` from the ratios in `docs/performance.md`.

use std::fs;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs");
/// Each table is the first after the page names its scenario.
const PANELS: [(&str, &str); 4] = [
    ("workloads", "Pipelined"),
    ("journal", "Pipelined, with the journal on"),
    ("unseen", "Scripts that nothing was tuned for"),
    ("unpipelined", "No pipeline"),
];

const PANEL_WIDTH: usize = 420;
const NAME_WIDTH: f64 = 110.0;
const LONGEST_BAR: f64 = 250.0;
const ROW_HEIGHT: usize = 20;
/// Both stand out from white and from black.
const INK: &str = "#768390";
const BAR: &str = "#3987e5";

type Ratios<'a> = Vec<(&'a str, f64)>;

fn ratios<'a>(page: &'a str, scenario: &str) -> Option<Ratios<'a>> {
    let (_, rest) = page.split_once(&format!("(`{scenario}`)"))?;
    let table =
        rest.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let mut rows = table.map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let column = rows.next()?.iter().position(|&cell| cell == "Ratio")?;
    Some(rows.skip(1).map(|row| (row[1], row[column].parse().expect("a ratio"))).collect())
}

#[rustfmt::skip]
fn panel(title: &str, ratios: &Ratios<'_>, unit: f64) -> String {
    let bottom = (ratios.len() + 1) * ROW_HEIGHT;
    let mut parts = vec![format!(r#"<text x="{NAME_WIDTH}" y="10" font-weight="bold">{title}</text>"#)];
    for (row, (name, ratio)) in ratios.iter().enumerate() {
        let (y, width) = ((row + 1) * ROW_HEIGHT, ratio * unit);
        parts.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, NAME_WIDTH - 8.0, y + 11));
        parts.push(format!(r#"<rect x="{NAME_WIDTH}" y="{y}" width="{width:.1}" height="14" fill="{BAR}"/>"#));
        parts.push(format!(r#"<text x="{}" y="{}">{ratio:.2}</text>"#, NAME_WIDTH + LONGEST_BAR + 8.0, y + 11));
    }
    for mark in [1.0, 3.0] {
        let x = NAME_WIDTH + mark * unit;
        parts.push(format!(r#"<path d="M{x:.1} 16V{bottom}" stroke="{INK}" stroke-width="1.5"/>"#));
        parts.push(format!(r#"<text x="{x:.1}" y="{}" text-anchor="middle">{mark}x</text>"#, bottom + 13));
    }
    parts.join("\n")
}

pub fn run(_: &[String]) {
    const TITLE: &str = "moonshard's calls per CPU second, over the better of Redis and Valkey";
    let page = fs::read_to_string(format!("{DOCS}/performance.md")).unwrap();
    let mut tables = Vec::new();
    for (scenario, title) in PANELS {
        match ratios(&page, scenario) {
            Some(ratios) => tables.push((title, ratios)),
            None => eprintln!("left out: no table with a Ratio follows (`{scenario}`)"),
        }
    }
    let largest = tables.iter().flat_map(|(_, ratios)| ratios).fold(3.0, |largest, row| row.1.max(largest));
    let (mut body, mut top) = (String::new(), 2 * ROW_HEIGHT);
    for pair in tables.chunks(2) {
        for (column, (title, ratios)) in pair.iter().enumerate() {
            let (left, panel) = (column * PANEL_WIDTH, panel(title, ratios, LONGEST_BAR / largest));
            body += &format!("<g transform=\"translate({left} {top})\">\n{panel}\n</g>\n");
        }
        top += (pair.iter().map(|(_, ratios)| ratios.len()).max().unwrap() + 3) * ROW_HEIGHT;
    }
    let width = 2 * PANEL_WIDTH;
    let svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="{INK}">
<title>{TITLE}</title>
<text x="{PANEL_WIDTH}" y="18" font-size="14" text-anchor="middle">{TITLE}</text>
{body}</svg>
"#
    );
    fs::write(format!("{DOCS}/speed.svg"), svg).unwrap();
}
