//! Checks that let a test go on after a failure. A run in a guest is slow, so it should tell all.

use std::cell::{Cell, RefCell};

thread_local! {
    static FAILURES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    /// Whether a trace may lack the end of an I/O.
    pub static MISSED_AN_END: Cell<bool> = const { Cell::new(false) };
}

#[track_caller]
pub fn fail(message: String) {
    let place = std::panic::Location::caller();
    note(format!("{}:{}: {message}", place.file(), place.line()));
}

pub fn note(failure: String) {
    FAILURES.with_borrow_mut(|all| all.push(failure));
}

pub fn take_failures() -> Vec<String> {
    FAILURES.take()
}

/// Fails unless the condition holds. Any further values are shown with the failure.
macro_rules! check {
    ($condition:expr $(, $context:expr)* $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            let context: &[String] = &[$(format!("{:?}", $context)),*];
            $crate::check::fail(format!("{} {}", stringify!($condition), context.join(" ")));
        }
    };
}

macro_rules! check_eq {
    ($got:expr, $expected:expr $(, $context:expr)* $(,)?) => {
        match (&$got, &$expected) {
            (got, expected) => {
                if got != expected {
                    let context: &[String] = &[$(format!("{:?}", $context)),*];
                    let (name, context) = (stringify!($got), context.join(" "));
                    $crate::check::fail(format!("{name} is {got:?}, not {expected:?} {context}"));
                }
            }
        }
    };
}

/// Fails unless the value lies in the range.
macro_rules! check_in {
    ($got:expr, $range:expr $(, $context:expr)* $(,)?) => {
        let (got, range) = ($got, $range);
        if !range.contains(&got) {
            let context: &[String] = &[$(format!("{:?}", $context)),*];
            let (name, context) = (stringify!($got), context.join(" "));
            $crate::check::fail(format!("{name} is {got:?}, not in {range:?} {context}"));
        }
    };
}
