//! Gathers series into their families, in Prometheus's text format.
//!
//! The exporter's recorder takes a histogram only sample by sample, and a counter only as an integer. It also
//! keeps a few hundred bytes for each series. So the recorder has the process's own few figures, and what is
//! already counted by bucket, or grows with the tenants, goes straight through the exporter's line writers.

use std::fmt::Display;
use std::time::Duration;

use indexmap::IndexMap;
use metrics::{Key, Label};
use metrics_exporter_prometheus::formatting::{write_help_line, write_metric_line, write_type_line};
use metrics_exporter_prometheus::{LabelSet, PrometheusBuilder, PrometheusRecorder};
use shards::Histogram;

pub(super) struct Page {
    pub(super) recorder: PrometheusRecorder,
    /// The lines of each family, which must stand together.
    families: IndexMap<&'static str, String>,
}

impl Default for Page {
    fn default() -> Self {
        Self { recorder: PrometheusBuilder::new().build_recorder(), families: IndexMap::new() }
    }
}

impl Page {
    /// A writer of series that have these labels.
    pub(super) fn labelled(&mut self, labels: &[(&'static str, &str)]) -> Series<'_> {
        let labels: Vec<_> = labels.iter().map(|&(name, value)| Label::new(name, value.to_owned())).collect();
        let labels = LabelSet::from_key_and_global(&Key::from_parts("", labels), &IndexMap::new());
        Series { families: &mut self.families, labels }
    }

    pub(super) fn finish(self) -> String {
        let mut text = self.recorder.handle().render();
        text.reserve(self.families.values().map(String::len).sum());
        text.extend(self.families.into_values());
        text
    }
}

pub(super) struct Series<'a> {
    families: &'a mut IndexMap<&'static str, String>,
    labels: LabelSet,
}

impl Series<'_> {
    pub(super) fn counter(&mut self, name: &'static str, value: impl Display, help: &str) {
        self.line((name, "counter", help), None, None::<(_, &str)>, value);
    }

    pub(super) fn gauge(&mut self, name: &'static str, value: impl Display, help: &str) {
        self.line((name, "gauge", help), None, None::<(_, &str)>, value);
    }

    /// A counter for each value of one more label, which is one of our own words.
    pub(super) fn counters(
        &mut self,
        (name, label): (&'static str, &'static str),
        values: impl IntoIterator<Item = (&'static str, u64)>,
        help: &str,
    ) {
        for (word, value) in values {
            self.line((name, "counter", help), None, Some((label, word)), value);
        }
    }

    pub(super) fn histogram(&mut self, name: &'static str, histogram: &Histogram, help: &str) {
        let total = Duration::from_nanos(histogram.total_nanos);
        self.buckets(name, (&Histogram::BOUNDS_US, &histogram.counts, total), help);
    }

    /// There is one count more than there are bounds, for what is beyond the last.
    pub(super) fn buckets(
        &mut self,
        name: &'static str,
        (bounds_us, counts, total): (&[u64], &[u64], Duration),
        help: &str,
    ) {
        let (family, mut so_far) = ((name, "histogram", help), 0);
        for (&bound_us, count) in bounds_us.iter().zip(counts) {
            so_far += count;
            self.line(family, Some("bucket"), Some(("le", bound_us as f64 / 1e6)), so_far);
        }
        let count: u64 = counts.iter().sum();
        self.line(family, Some("bucket"), Some(("le", "+Inf")), count);
        self.line(family, Some("sum"), None::<(_, &str)>, total.as_secs_f64());
        self.line(family, Some("count"), None::<(_, &str)>, count);
    }

    fn line(
        &mut self,
        (name, kind, help): (&'static str, &str, &str),
        suffix: Option<&'static str>,
        label: Option<(&'static str, impl Display)>,
        value: impl Display,
    ) {
        let lines = self.families.entry(name).or_default();
        if lines.is_empty() {
            write_help_line(lines, name, None, None, help);
            write_type_line(lines, name, None, None, kind);
        }
        write_metric_line(lines, name, suffix, &self.labels, label, value, None);
    }
}

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}
