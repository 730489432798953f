//! Prometheus's text format, version 0.0.4.

use std::fmt::{Display, Write};

use model::text;

/// A histogram whose upper bounds double.
pub struct Buckets {
    first_bound: u64,
    /// One more than there are bounds.
    counts: Vec<u64>,
    total: u128,
}

impl Buckets {
    pub fn new(first_bound: u64, bounds: usize) -> Self {
        Self {
            first_bound,
            counts: vec![0; bounds + 1],
            total: 0,
        }
    }

    /// Adds `count` values that share the bucket of `value` and come to `total`.
    pub fn add(&mut self, value: u64, count: u64, total: u64) {
        let last = self.counts.len() - 1;
        let index = (0..last).find(|index| value <= self.first_bound << index);
        self.counts[index.unwrap_or(last)] += count;
        self.total += u128::from(total);
    }
}

type Pairs<'a> = [(&'a str, &'a str)];

#[derive(Default)]
pub struct Page {
    text: String,
    /// The family that samples now go to.
    name: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        let _ = writeln!(self.text, "# HELP {name} {help}.\n# TYPE {name} {kind}");
    }

    pub fn counter(&mut self, name: &'static str, help: &str) {
        self.family(name, "counter", help);
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) {
        self.family(name, "gauge", help);
    }

    pub fn histogram(&mut self, name: &'static str, help: &str) {
        self.family(name, "histogram", help);
    }

    fn line(&mut self, suffix: &str, labels: &Pairs, value: impl Display) {
        let line = &mut self.text;
        line.extend([self.name, suffix]);
        for (index, (key, value)) in labels.iter().enumerate() {
            line.extend([if index == 0 { "{" } else { "," }, key, "=\""]);
            escape(line, value);
            line.push('"');
        }
        let _ = writeln!(line, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }

    pub fn sample(&mut self, labels: &Pairs, value: impl Display) {
        self.line("", labels, value);
    }

    /// Bounds and sum are divided by `unit`. An empty histogram is left out.
    pub fn buckets(&mut self, labels: &Pairs, buckets: &Buckets, unit: f64) {
        if buckets.counts.iter().all(|&count| count == 0) {
            return;
        }
        let mut so_far = 0;
        for (index, count) in buckets.counts.iter().enumerate() {
            so_far += count;
            let bound = match index + 1 < buckets.counts.len() {
                true => ((buckets.first_bound << index) as f64 / unit).to_string(),
                false => "+Inf".into(),
            };
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), so_far);
        }
        self.line("_sum", labels, buckets.total as f64 / unit);
        self.line("_count", labels, so_far);
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// Distinct names must stay distinct, or Prometheus would refuse one of their series. So a control
/// character is spelled out after two slashes, which no path holds.
fn escape(line: &mut String, value: &str) {
    for c in value.chars() {
        match c {
            '\\' | '"' => line.extend(['\\', c]),
            _ if text::is_active(c) => _ = write!(line, "//u{:04x}", c as u32),
            _ => line.push(c),
        }
    }
}
