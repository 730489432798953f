//! One plot against time: its frame, axes and legend, and the marks in it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use model::units::{bytes, time};

use crate::names::shorten;

const WIDTH: f64 = 1100.0;
const PANEL_HEIGHT: f64 = 210.0;
const HEADING_HEIGHT: f64 = 44.0;
const NOTE_HEIGHT: f64 = 16.0;
const NOTE_CHARS: usize = 165;
const X: Range<f64> = 90.0..WIDTH - 30.0;
const Y: Range<f64> = 44.0..PANEL_HEIGHT - 30.0;
/// Roughly, at the size of the legend.
const CHAR_WIDTH: f64 = 6.8;
const LABEL_CHARS: usize = 19;

#[derive(Clone, Copy)]
pub enum Axis {
    Bytes,
    ByteRate,
    Rate,
    Count,
    /// Its values are powers of two of a nanosecond.
    LogTime,
}

/// 1, 2 or 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade);
    (steps.into_iter().find(|&step| step >= least)).unwrap_or(10.0 * decade)
}

fn multiples(step: f64, range: &Range<f64>) -> impl Iterator<Item = f64> + use<> {
    ((range.start / step).ceil() as u64..=(range.end / step) as u64).map(move |it| it as f64 * step)
}

impl Axis {
    fn ticks(self, range: &Range<f64>) -> Vec<(f64, String)> {
        let label = |value: f64| match self {
            Self::Bytes => bytes(value as u64),
            Self::ByteRate => bytes(value as u64) + "/s",
            Self::Rate => format!("{}/s", (value * 1e6).round() / 1e6),
            Self::Count => format!("{}", (value * 1e6).round() / 1e6),
            Self::LogTime => time(value.exp2().round() as u64),
        };
        let values: Vec<f64> = match self {
            Self::LogTime => {
                let decades = (0..20).map(|power| 10_f64.powi(power));
                let factors = if range.end - range.start > 8.0 {
                    &[1.0][..]
                } else {
                    &[1.0, 2.0, 5.0]
                };
                let all = decades.flat_map(|it| factors.iter().map(move |by| (it * by).log2()));
                all.filter(|value| range.contains(value)).collect()
            }
            Self::Bytes | Self::ByteRate => {
                multiples((range.end / 5.0).log2().ceil().exp2().max(1.0), range).collect()
            }
            _ => multiples(round_step(range.end / 5.0), range).collect(),
        };
        values.into_iter().map(|it| (it, label(it))).collect()
    }
}

/// XML allows neither of the last two characters, even escaped.
fn escape(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;"))
        .replace('>', "&gt;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub struct Panel {
    pub name: &'static str,
    axis: Axis,
    times: Range<f64>,
    values: Range<f64>,
    legend_x: f64,
    body: String,
}

impl Panel {
    pub fn new(name: &'static str, title: &str, axis: Axis) -> Self {
        Self {
            name,
            axis,
            times: 0.0..1.0,
            values: 0.0..1.0,
            legend_x: X.start,
            body: format!(
                r#"<text x="{}" y="16" font-size="14" font-weight="bold">{}</text>"#,
                X.start,
                escape(title)
            ),
        }
    }

    fn x(&self, time_ns: f64) -> f64 {
        let Range { start, end } = self.times;
        X.start + (X.end - X.start) * ((time_ns - start) / (end - start)).clamp(0.0, 1.0)
    }

    fn y(&self, value: f64) -> f64 {
        let Range { start, end } = self.values;
        Y.end - (Y.end - Y.start) * (value - start) / (end - start)
    }

    pub fn pixel(&self, time_ns: u64, value: f64) -> (u32, u32) {
        (self.x(time_ns as f64) as u32, self.y(value) as u32)
    }

    /// Sets the scales and draws the axes. It comes before any mark.
    pub fn frame(&mut self, period: &Range<u64>, low: f64, high: f64) {
        self.times = period.start as f64..period.end as f64;
        self.values = low..high + (high - low) * 0.04;
        let (mut rules, mut labels) = (String::new(), String::new());
        let mut label = |x: f64, y: f64, anchor: &str, text: &str| {
            let place = format!(r#"x="{x:.1}" y="{y:.1}" text-anchor="{anchor}""#);
            let _ = write!(labels, "<text {place}>{text}</text>");
        };
        for (value, text) in self.axis.ticks(&self.values) {
            let _ = write!(rules, "M{} {:.1}H{}", X.start, self.y(value), X.end);
            label(X.start - 8.0, self.y(value) + 4.0, "end", &text);
        }
        let step = round_step((period.end - period.start) as f64 / 10.0).max(1.0);
        let digits = (9.0 - step.log10().floor()).max(0.0) as usize;
        for time_ns in multiples(step, &self.times) {
            let _ = write!(rules, "M{:.1} {}V{}", self.x(time_ns), Y.start, Y.end + 4.0);
            let text = format!("{:.digits$} s", time_ns / 1e9);
            label(self.x(time_ns), Y.end + 18.0, "middle", &text);
        }
        let _ = write!(
            self.body,
            r##"<path d="{rules}" stroke="#e1e5ea"/><g fill="#57606a">{labels}</g>"##
        );
    }

    pub fn legend(&mut self, name: &str, colour: &str) {
        let (name, x) = (shorten(name, LABEL_CHARS), self.legend_x);
        self.legend_x += 26.0 + CHAR_WIDTH * name.chars().count() as f64;
        let _ = write!(
            self.body,
            r#"<rect x="{x:.0}" y="25" width="10" height="10" fill="{colour}"/><text x="{:.0}" y="34">{}</text>"#,
            x + 14.0,
            escape(&name)
        );
    }

    /// A value for each column from `first` on.
    pub fn steps(&mut self, values: &[f64], first: u64, width_ns: u64, colour: &str) {
        let mut path = format!("M{} {}", X.start, Y.end);
        for (&value, column) in values.iter().zip(first + 1..) {
            let end = self.x(column as f64 * width_ns as f64);
            let _ = write!(path, "V{:.1}H{end:.1}", self.y(value));
        }
        let _ = write!(
            self.body,
            r#"<path d="{path}V{}" fill="{colour}" fill-opacity="0.12" stroke="{colour}" stroke-width="1.3"/>"#,
            Y.end
        );
    }

    pub fn cell(&mut self, times: Range<u64>, values: Range<f64>, colour: &str) {
        let (left, right) = (self.x(times.start as f64), self.x(times.end as f64));
        let (top, bottom) = (self.y(values.end), self.y(values.start));
        let _ = write!(
            self.body,
            r#"<path d="M{left:.1} {top:.1}H{right:.1}V{bottom:.1}H{left:.1}" fill="{colour}" shape-rendering="crispEdges"/>"#
        );
    }

    pub fn dots(&mut self, pixels: &BTreeSet<(u32, u32)>, colour: &str) {
        let path: String = pixels.iter().map(|(x, y)| format!("M{x} {y}h.1")).collect();
        let _ = write!(
            self.body,
            r#"<path d="{path}" stroke="{colour}" stroke-width="2.5" stroke-linecap="round"/>"#
        );
    }
}

/// Each note on as many lines as it needs.
fn wrapped(notes: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for note in notes {
        let mut line = String::new();
        for word in note.split_inclusive(' ') {
            if line.len() + word.len() > NOTE_CHARS {
                lines.push(std::mem::take(&mut line));
            }
            line += word;
        }
        lines.push(line);
    }
    lines
}

pub fn document(heading: &str, panels: &[Panel], notes: &[String]) -> String {
    let (mut body, mut y) = (String::new(), HEADING_HEIGHT);
    for panel in panels {
        let place = format!(r#"id="{}" transform="translate(0 {y})""#, panel.name);
        let _ = writeln!(body, "<g {place}>{}</g>", panel.body);
        y += PANEL_HEIGHT;
    }
    for line in wrapped(notes) {
        y += NOTE_HEIGHT;
        let _ = writeln!(body, r#"<text x="20" y="{y}">{}</text>"#, escape(&line));
    }
    let (height, heading) = (y + NOTE_HEIGHT, escape(heading));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>{heading}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="20" y="28" font-size="17" font-weight="bold">{heading}</text>
{body}</svg>
"##
    )
}
