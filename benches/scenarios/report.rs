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
    products: Vec<Product>,
    ratios: Vec<(String, f64)>,
}

impl Comparison {
    pub fn new(title: &str) -> Self {
        println!("| {title} | moonshard | Redis | Valkey | Ratio |\n|---|--:|--:|--:|--:|");
        Self { products: Product::ALL.into(), ratios: Vec::new() }
    }

    /// Also gives moonshard's rate as a share of that of a server that only replies.
    pub fn with_replier(title: &str) -> Self {
        println!("| {title} | moonshard | Redis | Valkey | Ratio | Only replies | Share |");
        println!("|---|--:|--:|--:|--:|--:|--:|");
        Self { products: [&Product::ALL[..], &[Product::Replier]].concat(), ratios: Vec::new() }
    }

    /// Measures the products in turn, a few times over, so that noise falls on all alike.
    pub fn row(&mut self, name: &str, mut measure: impl FnMut(Product) -> f64) {
        let mut figures = vec![Vec::new(); self.products.len()];
        for _ in 0..ROUNDS {
            figures.iter_mut().zip(&self.products).for_each(|(own, &product)| own.push(measure(product)));
        }
        let rates: Vec<_> = figures.into_iter().map(median).collect();
        let (ours, redis, valkey) = (rates[0], rates[1], rates[2]);
        let ratio = ours / redis.max(valkey);
        let shown = |rate: f64| format!("{rate:.*}", if rate < 10.0 { 3 } else { 0 });
        let share = rates.get(3).map(|&most| format!(" {} | {:.0}% |", shown(most), ours / most * 100.0));
        let share = share.unwrap_or_default();
        println!("| {name} | {} | {} | {} | {ratio:.2} |{share}", shown(ours), shown(redis), shown(valkey));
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
