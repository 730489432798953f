//! The rules of `--fail-on`. What cannot be shown to keep a rule does not pass it.

use std::cmp::Ordering;
use std::fmt;

use model::{BlockOp, CallOp, text, units};

use super::summary::{Figures, Layer};
use super::{Comparison, Scope};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Count,
    Bytes,
    Errors,
    Time,
    Mean,
    Max,
    Percentile(u8),
}

impl Figure {
    fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "count" => Self::Count,
            "bytes" => Self::Bytes,
            "errors" => Self::Errors,
            "time" => Self::Time,
            "mean" => Self::Mean,
            "max" => Self::Max,
            _ => match word.strip_prefix('p')?.parse().ok()? {
                percent @ 1..=99 => Self::Percentile(percent),
                _ => return None,
            },
        })
    }

    pub fn of(self, figures: &Figures) -> Option<u64> {
        match self {
            Self::Count => Some(figures.count),
            Self::Bytes => Some(figures.bytes),
            Self::Errors => (!figures.has_unknown_outcomes).then_some(figures.errors),
            Self::Time => figures.time(),
            Self::Mean => figures.latency.mean(),
            Self::Max => figures.max_ns,
            Self::Percentile(percent) => figures.latency.percentile(percent.into()),
        }
    }

    pub fn show(self, value: u64) -> String {
        match self {
            Self::Count | Self::Errors => value.to_string(),
            Self::Bytes => units::bytes(value),
            _ => units::time(value),
        }
    }

    fn amount(self, text: &str) -> Result<u64, String> {
        match self {
            _ if text.starts_with(['+', '-']) => Err("a limit has one sign at the most".into()),
            Self::Count | Self::Errors => text.parse().map_err(|_| "expected a count".into()),
            Self::Bytes => units::parse_size(text),
            _ if text == "0" => Ok(0),
            // Seconds, as elsewhere, would make `p99>20` a rule that never fails.
            _ if !text.ends_with(char::is_alphabetic) => {
                Err("a time needs a unit or a percent, such as 5ms or +20%".into())
            }
            _ => units::parse_time(text),
        }
    }
}

/// `+20%`, `×12`, or nothing if there is no difference.
pub fn change(a: u64, b: u64) -> String {
    let percent = (b as f64 - a as f64) / a as f64 * 100.0;
    match percent.abs() {
        _ if a == b => String::new(),
        _ if a == 0 => "new".into(),
        900.0.. => format!("×{:.0}", b as f64 / a as f64),
        ..9.95 | 99.5..100.0 => format!("{percent:+.1}%"),
        _ => format!("{percent:+.0}%"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    Percent(f64),
    Difference(i128),
    Value(u64),
}

#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    each_file: bool,
    /// `None` is the highest layer that both recordings have.
    layer: Option<Layer>,
    op: Option<&'static str>,
    figure: Figure,
    broken_by: Ordering,
    or_equal: bool,
    limit: Limit,
}

pub struct Verdict {
    pub rule: String,
    pub passed: bool,
    /// With `file.`, the file that is furthest on the wrong side.
    pub path: Option<String>,
    pub values: [Option<u64>; 2],
    pub reason: String,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, text::inert(&self.reason))
    }
}

const FORM: &str = "expected a rule such as 'p99>+20%', in quotes so that the shell leaves > alone";

impl Rule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text: String = text.split_whitespace().collect();
        let (subject, rest) = text.split_at(text.find(['<', '>']).ok_or(FORM)?);
        let broken_by = match rest.starts_with('>') {
            true => Ordering::Greater,
            false => Ordering::Less,
        };
        let or_equal = rest[1..].starts_with('=');
        let limit = &rest[1 + usize::from(or_equal)..];

        let subject = subject.to_lowercase();
        let mut words = subject.split('.').peekable();
        let each_file = words.next_if_eq(&"file").is_some();
        let mut layer = words.next_if_eq(&"disk").map(|_| Layer::Requests);
        let word = words.peek().copied().unwrap_or_default();
        let call = CallOp::from_word(word).filter(|op| *op < CallOp::Stat && layer.is_none());
        let (call, request) = (call.map(CallOp::word), BlockOp::from_word(word));
        match (call, request) {
            (Some(_), None) => layer = Some(Layer::Calls),
            (None, Some(_)) => layer = Some(Layer::Requests),
            _ => {}
        }
        let op = call.or(request.map(BlockOp::word));
        let rest: Vec<&str> = words.skip(op.is_some().into()).collect();
        let figure = Figure::parse(&rest.join(".")).ok_or_else(|| {
            format!(
                "`{subject}` is not [file.][disk.][OP.]FIGURE; an OP is such as read, write, fsync \
                 or flush, and a FIGURE is count, bytes, errors, time, mean, max, or p1 to p99"
            )
        })?;

        let limit = match (limit.strip_suffix('%'), limit.split_at_checked(1)) {
            (Some(percent), _) => {
                let percent = percent.parse().ok().filter(|it: &f64| it.is_finite());
                Limit::Percent(percent.ok_or("expected a percentage such as +20%")?)
            }
            (_, Some(("+", amount))) => Limit::Difference(figure.amount(amount)?.into()),
            (_, Some(("-", amount))) => Limit::Difference(-i128::from(figure.amount(amount)?)),
            _ => Limit::Value(figure.amount(limit)?),
        };
        Ok(Self {
            text,
            each_file,
            layer,
            op,
            figure,
            broken_by,
            or_equal,
            limit,
        })
    }

    /// How far past the limit the values are, or short of it if negative.
    fn excess(&self, [a, b]: [Option<u64>; 2]) -> Option<f64> {
        let difference = || Some(i128::from(b?) - i128::from(a?));
        let above = match self.limit {
            Limit::Value(value) => (i128::from(b?) - i128::from(value)) as f64,
            Limit::Difference(limit) => (difference()? - limit) as f64,
            Limit::Percent(limit) if difference()? == 0 => -limit,
            Limit::Percent(limit) => (difference()? * 100) as f64 / a? as f64 - limit,
        };
        Some(above * f64::from(self.broken_by as i8))
    }

    pub fn judge(&self, comparison: &Comparison) -> Verdict {
        let layer = self.layer.unwrap_or(comparison.layers[0]);
        let scope = [Scope::Operation, Scope::File][usize::from(self.each_file)];
        let judged = comparison
            .named(scope)
            .into_iter()
            .filter_map(|(path, both)| {
                let values = both.map(|ops| self.figure.of(&Figures::of(ops, layer, self.op)));
                Some((self.excess(values)?, path, values))
            });
        let worst = judged.max_by(|a, b| a.0.total_cmp(&b.0));
        let mut verdict = Verdict {
            rule: self.text.clone(),
            passed: false,
            path: None,
            values: [None; 2],
            reason: String::new(),
        };
        let sides = &comparison.sides;
        let lossy = sides.iter().find(|side| side.loss.may_hide_io());
        verdict.reason = match (worst, lossy) {
            _ if !comparison.layers.contains(&layer) => "both traces must have calls".into(),
            _ if sides.iter().all(|side| side.all.is_empty()) => "neither holds any I/O".into(),
            _ if sides[1].all.is_empty() => format!("{} holds no I/O at all", sides[1].name),
            (_, Some(side)) => format!("{} lost some I/O, so it cannot be judged", side.name),
            (None, _) if self.each_file => "no file has that figure in both".into(),
            (None, _) => "one of the two has no such I/O, or not its latency or outcome".into(),
            (Some((excess, path, values)), None) => {
                verdict.passed = excess < 0.0 || (excess == 0.0 && !self.or_equal);
                (verdict.path, verdict.values) = (path.map(str::to_owned), values);
                self.describe(path, values)
            }
        };
        verdict
    }

    fn describe(&self, path: Option<&str>, values: [Option<u64>; 2]) -> String {
        let [a, b] = values.map(|value| value.map_or("-".into(), |it| self.figure.show(it)));
        let mut text = format!("{a} → {b}");
        if let [Some(a), Some(b)] = values
            && a != b
        {
            text += &format!(" ({})", change(a, b));
        }
        text + &path.map(|path| format!(" in {path}")).unwrap_or_default()
    }
}
