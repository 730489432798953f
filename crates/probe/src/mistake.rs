//! What is wrong with something that the user typed, and where.

use std::ops::Range;

use model::{Error, text};

/// How much of a long line is shown on each side of the caret.
const CONTEXT: usize = 60;
const MOST_LISTED: usize = 12;

pub type Span = Range<usize>;

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub span: Span,
    pub message: String,
    pub hint: Option<String>,
    /// It is one for every target.
    pub is_general: bool,
}

pub type Checked<T> = Result<T, Box<Mistake>>;

pub fn mistake(span: &Span, message: impl Into<String>) -> Box<Mistake> {
    Box::new(Mistake {
        span: span.clone(),
        message: message.into(),
        hint: None,
        is_general: false,
    })
}

impl Mistake {
    /// The first hint that is given stays.
    pub fn hint(mut self: Box<Self>, hint: impl Into<Option<String>>) -> Box<Self> {
        self.hint = self.hint.or(hint.into());
        self
    }

    pub fn general(mut self: Box<Self>) -> Box<Self> {
        self.is_general = true;
        self
    }

    /// `place` says which of the command's words `source` is.
    pub fn show(&self, place: &str, source: &str) -> Error {
        let plain = |range: Span| -> Vec<char> {
            let part = source.get(range).unwrap_or_default();
            let part = part.replace(char::is_whitespace, " ");
            text::inert(&part).chars().collect()
        };
        let cut = |chars: &[char]| match chars.split_at_checked(CONTEXT) {
            Some((kept, [_, ..])) => [kept, &['.'; 3]].concat(),
            _ => chars.to_vec(),
        };
        let mut before = plain(0..self.span.start);
        before.reverse();
        let before: String = cut(&before).iter().rev().collect();
        let marked = cut(&plain(self.span.clone()));
        let after = cut(&plain(self.span.end..source.len()));
        let indent = " ".repeat(before.chars().count());
        let carets = "^".repeat(marked.len().max(1));
        let rest: String = marked.iter().chain(&after).collect();
        let hint = self.hint.iter().map(|hint| format!("\n  {hint}"));
        Error::Usage(format!(
            "{place}: {}\n  {before}{rest}\n  {indent}{carets}{}",
            self.message,
            hint.collect::<String>()
        ))
    }
}

/// The few names that are most like `wanted`, best first.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let fold = |name: &str| name.trim_matches('_').to_lowercase();
    let wanted = fold(wanted);
    let tolerance = (wanted.len() / 3).clamp(1, 4);
    let distance = |name: &'a str| {
        let folded = fold(name);
        let gap = folded.len().abs_diff(wanted.len());
        let edits = (gap <= tolerance).then(|| strsim::osa_distance(&wanted, &folded));
        match edits {
            Some(edits) if edits <= tolerance && edits < wanted.len() => Some((edits, name)),
            _ if wanted.len() > 2 && folded.contains(&wanted) => Some((tolerance + gap, name)),
            _ => None,
        }
    };
    let mut near: Vec<_> = names.into_iter().filter_map(distance).collect();
    near.sort_unstable();
    near.dedup();
    let best = near.first().map_or(0, |(distance, _)| *distance);
    let close = near.iter().filter(|(distance, _)| *distance == best);
    close.take(3).map(|(_, name)| *name).collect()
}

pub fn did_you_mean(names: &[impl AsRef<str>]) -> Option<String> {
    let quoted: Vec<_> = (names.iter().map(|name| format!("`{}`", name.as_ref()))).collect();
    (!quoted.is_empty()).then(|| format!("did you mean {}?", quoted.join(" or ")))
}

pub fn suggest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    did_you_mean(&nearest(wanted, names))
}

/// `a, b, c and 20 more`
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let listed: Vec<_> = names.iter().take(MOST_LISTED).map(AsRef::as_ref).collect();
    match names.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
