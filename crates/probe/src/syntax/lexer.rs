//! Text to tokens.

use super::{MAX_BYTES, OPERATORS};
use crate::mistake::{Checked, Span, mistake};

const PUNCTUATION: [&str; 9] = ["->", ".", ",", "(", ")", "[", "]", "!", "~"];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Number(u64),
    String(Vec<u8>),
    Name(&'a str),
    Symbol(&'static str),
    End,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn number(word: &str, span: &Span) -> Checked<u64> {
    let (radix, rest) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &word[2..]),
        [b'0', b'0'..=b'9', ..] => (8, &word[1..]),
        _ => (10, word),
    };
    let (digits, suffix) = rest.split_at(
        rest.find(|c: char| !c.is_digit(radix))
            .unwrap_or(rest.len()),
    );
    let scale = match suffix {
        _ if digits.is_empty() => None,
        "" | "ns" => Some(1),
        "us" => Some(1000),
        "ms" => Some(1_000_000),
        "s" => Some(1_000_000_000),
        "k" | "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let scale = scale.ok_or_else(|| {
        mistake(span, format!("`{word}` is not a number"))
            .hint("write 4096, 0x1000, 0644, 4k, 1M, 1G, 500us, 10ms or 1s".to_owned())
    })?;
    let value = u64::from_str_radix(digits, radix).ok();
    (value.and_then(|value| value.checked_mul(scale)))
        .ok_or_else(|| mistake(span, "this number does not fit 64 bits"))
}

/// The string that opens at `start`, and its length as written.
fn string(source: &str, start: usize) -> Checked<(Token<'static>, usize)> {
    let written = &source.as_bytes()[start..];
    let (mut bytes, mut at) = (Vec::new(), 1);
    loop {
        let hexadecimal = || {
            let digit = |at| char::from(*written.get(at)?).to_digit(16);
            Some((digit(at + 2)? * 16 + digit(at + 3)?) as u8)
        };
        let (byte, length) = match written[at..] {
            [] => return Err(mistake(&(start..start + 1), "this string is not closed")),
            [quote, ..] if quote == written[0] => return Ok((Token::String(bytes), at + 1)),
            [b'\\', b'n', ..] => (Some(b'\n'), 2),
            [b'\\', b'r', ..] => (Some(b'\r'), 2),
            [b'\\', b't', ..] => (Some(b'\t'), 2),
            [b'\\', same @ (b'\\' | b'"' | b'\''), ..] => (Some(same), 2),
            [b'\\', b'x', ..] => (hexadecimal(), 4),
            [b'\\', ..] => (None, 1),
            [byte, ..] => (Some(byte), 1),
        };
        bytes.push(byte.filter(|&byte| byte != 0).ok_or_else(|| {
            mistake(&(start + at..start + at + 1), "this is not an escape")
                .hint(r#"there are \n, \r, \t, \\, \", \' and \x01 to \xff"#.to_owned())
        })?);
        at += length;
    }
}

pub fn tokens(source: &str) -> Checked<Vec<(Token<'_>, Span)>> {
    if source.len() > MAX_BYTES {
        let fits = (0..=MAX_BYTES).rfind(|&at| source.is_char_boundary(at));
        let message = format!(
            "this is {} bytes long, and the limit is {MAX_BYTES}",
            source.len()
        );
        return Err(mistake(&(fits.unwrap_or(0)..source.len()), message));
    }
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let here = at..at + first.len_utf8();
        if first.is_whitespace() {
            at = here.end;
            continue;
        }
        let (token, length) = if is_word(first) || first == '$' {
            let length = rest[1..]
                .find(|c| !is_word(c))
                .map_or(rest.len(), |end| end + 1);
            let word = &rest[..length];
            match first.is_ascii_digit() {
                true => (Token::Number(number(word, &(at..at + length))?), length),
                false => (Token::Name(word), length),
            }
        } else if first == '"' || first == '\'' {
            string(source, at)?
        } else {
            let symbols = OPERATORS.iter().map(|it| it.0).chain(PUNCTUATION);
            let symbol = symbols
                .filter(|it| rest.starts_with(it))
                .max_by_key(|it| it.len());
            let symbol = symbol.ok_or_else(|| {
                let hint = (first == '=').then(|| "did you mean `==`?".to_owned());
                mistake(
                    &here,
                    format!("`{}` has no meaning here", first.escape_debug()),
                )
                .hint(hint)
            })?;
            (Token::Symbol(symbol), symbol.len())
        };
        tokens.push((token, at..at + length));
        at += length;
    }
    tokens.push((Token::End, at..at));
    Ok(tokens)
}
