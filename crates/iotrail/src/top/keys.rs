//! Keys, from the bytes that a terminal sends. termion's own reader panics on a cut sequence.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Enter,
    Escape,
    Backspace,
    Tab,
    BackTab,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    /// Ctrl-C, a signal to end, or the end of the terminal.
    Quit,
    Suspend,
    Redraw,
}

/// What follows `ESC [` or `ESC O`.
fn sequence(chars: &mut impl Iterator<Item = char>) -> Option<Key> {
    let mut number = String::new();
    let last = loop {
        match chars.next()? {
            c @ ' '..='?' => number.push(c),
            last => break last,
        }
    };
    Some(match (last, number.split(';').next()?) {
        ('A', _) => Key::Up,
        ('B', _) => Key::Down,
        ('C', _) => Key::Right,
        ('D', _) => Key::Left,
        ('Z', _) => Key::BackTab,
        ('H', _) | ('~', "1" | "7") => Key::Home,
        ('F', _) | ('~', "4" | "8") => Key::End,
        ('~', "5") => Key::PageUp,
        ('~', "6") => Key::PageDown,
        _ => return None,
    })
}

pub fn decode(bytes: &[u8]) -> Vec<Key> {
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        keys.extend(match c {
            '\x1b' if chars.next_if(|c| "[O".contains(*c)).is_some() => sequence(&mut chars),
            '\x1b' => Some(Key::Escape),
            '\r' | '\n' => Some(Key::Enter),
            '\t' => Some(Key::Tab),
            '\x7f' | '\x08' => Some(Key::Backspace),
            '\x03' | '\x1c' => Some(Key::Quit),
            '\x1a' => Some(Key::Suspend),
            '\x0c' => Some(Key::Redraw),
            _ => (!model::text::is_active(c)).then_some(Key::Char(c)),
        });
    }
    keys
}

#[test]
fn unknown_and_cut_sequences_are_passed_over() {
    use Key::*;
    assert_eq!(
        decode("\x1b[A\x1bOB\x1b[1;5C\x1b[24~é\x1b\x1b[6~\x1b[1".as_bytes()),
        [Up, Down, Right, Char('é'), Escape, PageDown]
    );
}
