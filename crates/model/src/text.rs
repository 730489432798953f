//! Names from traced programs, which are arbitrary bytes.

use std::borrow::Cow;
use std::fmt::Write;

/// Text for any bytes. A byte that is not UTF-8 becomes `\xNN`, so distinct names stay distinct.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Controls move a terminal's cursor; the others reorder or break the text around them.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that is safe on a terminal, and stays on one line.
pub fn inert(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let _ = match c {
            '\n' => safe.write_str("\\n"),
            '\t' => safe.write_str("\\t"),
            _ if c.is_ascii_control() => write!(safe, "\\x{:02x}", c as u32),
            _ if is_active(c) => write!(safe, "{}", c.escape_unicode()),
            _ => safe.write_char(c),
        };
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_names_become_one_plain_line() {
        let name = decode(b"a\n\x1b[2J\xff\xc2\x9b\xe2\x80\xae\xc3\xa9");
        assert_eq!(inert(&name), r"a\n\x1b[2J\xff\u{9b}\u{202e}é");
    }
}
