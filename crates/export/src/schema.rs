//! The types that SQLite and Parquet need, and that a table's columns do not state.

use std::fmt::Write;
use std::io;

use model::{Table, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    Boolean,
    Text,
    Integers,
}

/// A key means the same in every table.
pub fn kind(key: &str) -> Kind {
    match key {
        "type" | "host" | "kernel" | "command" | "comm" | "submitter_comm" | "cgroup"
        | "container" => Kind::Text,
        "op" | "syscall" | "origin" | "reason" | "flags" | "error_name" => Kind::Text,
        "path" | "fs_type" | "disk" | "device" | "scheduler" => Kind::Text,
        "direct" | "below" | "bio_based" | "overflow" | "has_calls" | "has_bios" | "cut" => {
            Kind::Boolean
        }
        "bios" | "waited_for" => Kind::Integers,
        _ => Kind::Integer,
    }
}

pub fn mistyped(key: &str, value: &Value<'_>) -> io::Error {
    io::Error::other(format!("the column `{key}` cannot hold {value:?}"))
}

/// `calls`, for the table whose rows have the type `call`.
pub fn sql_name(table: &Table) -> String {
    match table.name {
        "trace" => "trace".into(),
        "process" => "processes".into(),
        name => format!("{name}s"),
    }
}

/// With each column's meaning as a comment, which SQLite keeps.
pub fn create_table(table: &Table) -> String {
    let mut sql = format!("CREATE TABLE {} (\n", sql_name(table));
    for (index, column) in table.columns.iter().enumerate() {
        let (sql_type, note) = match kind(column.key) {
            Kind::Integer => ("INTEGER", ""),
            Kind::Boolean => ("INTEGER", " (0 or 1)"),
            Kind::Text => ("TEXT", ""),
            Kind::Integers => ("TEXT", " (a JSON array)"),
        };
        let comma = if index + 1 < table.columns.len() {
            ","
        } else {
            ""
        };
        let definition = format!("{} {sql_type}{comma}", column.key);
        let _ = writeln!(sql, "  {definition:<28}-- {}{note}", column.help);
    }
    sql + ");\n"
}
