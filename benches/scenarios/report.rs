//! Prints moonshard's figures beside the peers', as a Markdown table.

use crate::server::Product;

const ROUNDS: usize = 3;

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Whether the command line's filters, if any, pick this row.
pub fn is_picked(filters: &[String], name: &str) -> bool {
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// A table of rates, where more is better.
pub struct Comparison {
    ratios: Vec<(String, f64)>,
}

impl Comparison {
    pub fn new(title: &str) -> Self {
        println!("| {title} | moonshard | Redis | Valkey | Ratio |\n|---|--:|--:|--:|--:|");
        Self { ratios: Vec::new() }
    }

    /// Measures the products in turn, a few times over, so that noise falls on all alike.
    pub fn row(&mut self, name: &str, mut measure: impl FnMut(Product) -> f64) {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| Product::ALL.map(&mut measure)).collect();
        let [ours, redis, valkey] =
            [0, 1, 2].map(|product| median(rounds.iter().map(|round| round[product]).collect()));
        let ratio = ours / redis.max(valkey);
        let shown = |rate: f64| format!("{rate:.*}", if rate < 10.0 { 3 } else { 0 });
        println!("| {name} | {} | {} | {} | {ratio:.2} |", shown(ours), shown(redis), shown(valkey));
        self.ratios.push((name.into(), ratio));
    }

    pub fn finish(self) {
        let mean =
            (self.ratios.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / self.ratios.len() as f64).exp();
        if let Some((name, worst)) = self.ratios.iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            println!("\nGeometric mean {mean:.2}x the better peer; worst is {name}, {worst:.2}x.\n");
        }
    }
}
