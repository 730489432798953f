//! The reference page, made from the tools' own flags and columns.

use clap::{Arg, Command};
use model::Table;

use crate::TOOLS;

const PREFACE: &str = "# Reference

<!-- Generated. Refresh it with: UPDATE=1 cargo test -p iotrail-views reference -->

Each tool's own flags, and the rows that it writes. `iotrail TOOL --help` adds the options that
every tool takes. A key is a column's name in JSON and CSV, and a header is its name in text.
";

/// Every tool, in Markdown.
pub fn reference() -> String {
    let mut page = PREFACE.to_owned();
    for tool in TOOLS {
        let mut command = (tool.command)().disable_help_flag(true);
        command.build();
        let about = command
            .get_about()
            .map(ToString::to_string)
            .unwrap_or_default();
        page += &format!("\n## {}\n\n{}.\n", tool.name, about.trim_end_matches('.'));
        if tool.alias_of.is_some() {
            continue;
        }
        page += &flags(&command);
        let matches = command.try_get_matches_from([tool.name]).ok();
        if let Some(view) = matches.and_then(|matches| (tool.build)(&matches).ok()) {
            page.extend(view.tables().iter().map(columns));
        }
    }
    page
}

fn flags(command: &Command) -> String {
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    let rows: String = shown.map(flag).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn flag(arg: &Arg) -> String {
    let short = (arg.get_long().and(arg.get_short())).map(|letter| format!("-{letter}, "));
    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let choices = arg.get_possible_values();
    if arg.get_action().takes_values() && !choices.is_empty() {
        let names: Vec<&str> = choices.iter().map(|choice| choice.get_name()).collect();
        help += &format!(": {}", names.join(", "));
    }
    format!(
        "| `{}{arg}` | {} |\n",
        short.unwrap_or_default(),
        help.replace('|', "\\|")
    )
}

fn columns(table: &Table) -> String {
    let code = |name: &str| {
        if name.is_empty() {
            String::new()
        } else {
            format!("`{name}`")
        }
    };
    let mut text = match table.name {
        "" => "\nIn text:\n".to_owned(),
        name => format!("\nRows of type `{name}`:\n"),
    };
    text += "\n| Key | Header | Meaning |\n|---|---|---|\n";
    for column in &table.columns {
        if !(column.key.is_empty() && column.header.is_empty()) {
            text += &format!(
                "| {} | {} | {} |\n",
                code(column.key),
                code(column.header),
                column.help
            );
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, super::reference()).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == super::reference(),
            "docs/reference.md is stale; run: UPDATE=1 cargo test -p iotrail-views reference"
        );
    }
}
