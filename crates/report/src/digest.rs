//! Takes the rows of `explain`, and sums those of each process and file into the report's tables.

use std::collections::BTreeMap;
use std::io;

use model::{Histogram, Output, Table, Value};
use serde_json::{Map, Value as Json, json};

use crate::names::showable;

/// Of processes, and of files. One more row sums the rest.
const MAX_TABLE_ROWS: usize = 1000;
/// Of findings, of disks, and of their other users.
const MAX_PLAIN_ROWS: usize = 100;
const TRAFFIC: [&str; 9] = [
    "calls",
    "read_bytes",
    "from_cache_bytes",
    "written_bytes",
    "disk_read_bytes",
    "disk_written_bytes",
    "journal_bytes",
    "metadata_bytes",
    "requests",
];
const TIMES: [&str; 8] = [
    "total_ns",
    "max_ns",
    "cpu_ns",
    "device_ns",
    "queue_ns",
    "throttled_ns",
    "journal_ns",
    "other_ns",
];

/// By column. One that was unknown in every row is absent.
#[derive(Clone, Default)]
struct Sums(BTreeMap<&'static str, u64>);

impl Sums {
    fn merge(&mut self, other: &Self) {
        for (&key, &more) in &other.0 {
            let sum = self.0.entry(key).or_default();
            *sum = match key {
                "max_ns" => more.max(*sum),
                _ => more.saturating_add(*sum),
            };
        }
    }

    fn share(&self, whole: &Self, key: &str) -> f64 {
        let figure = |sums: &Self| sums.0.get(key).copied().unwrap_or(0);
        figure(self) as f64 / figure(whole).max(1) as f64
    }
}

#[derive(Default)]
pub struct Digest {
    plain: BTreeMap<&'static str, Vec<Json>>,
    /// What did not fit those.
    left_out: BTreeMap<&'static str, u64>,
    processes: BTreeMap<String, Sums>,
    files: BTreeMap<String, Sums>,
    operations: BTreeMap<String, Sums>,
}

fn to_json(key: &str, value: &Value) -> Json {
    match value {
        Value::Int(number) => json!(number),
        Value::Bool(flag) => json!(flag),
        Value::Text(text) if ["evidence", "advice"].contains(&key) => {
            json!(crate::names::shorten(&model::text::inert(text), 1000))
        }
        Value::Text(text) => json!(showable(text)),
        _ => Json::Null,
    }
}

/// The rows that matter most by any measure, and the sum of the rest.
fn table(rows: &BTreeMap<String, Sums>) -> Vec<Json> {
    let mut whole = Sums::default();
    rows.values().for_each(|sums| whole.merge(sums));
    let measures = ["total_ns", "disk_read_bytes", "disk_written_bytes"];
    let weight = |sums: &Sums| measures.map(|key| sums.share(&whole, key)).iter().sum();
    let mut rows: Vec<(f64, _)> = rows.iter().map(|row| (weight(row.1), row)).collect();
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let unlisted = rows.split_off(rows.len().min(MAX_TABLE_ROWS));
    let mut rest = Sums::default();
    unlisted.iter().for_each(|(_, row)| rest.merge(row.1));
    let label = format!("({} more)", unlisted.len());
    let rest = (!unlisted.is_empty()).then_some((&label, &rest));
    (rows.into_iter().map(|(_, row)| row).chain(rest))
        .map(|(name, sums)| {
            let mut row = json!(sums.0);
            row["name"] = json!(showable(name));
            row
        })
        .collect()
}

impl Digest {
    fn add(&mut self, table: &Table, values: &[Value]) {
        let field = |key: &str| {
            let at = table.columns.iter().position(|column| column.key == key);
            at.map_or(&Value::Unknown, |at| &values[at])
        };
        let sums = |keys: &[&'static str]| {
            let known = keys.iter().filter_map(|&key| match field(key) {
                Value::Int(number) => Some((key, *number)),
                _ => None,
            });
            Sums(known.collect())
        };
        let overflow = *field("overflow") == Value::Bool(true);
        let process = match (field("comm"), field("pid")) {
            _ if overflow => "(others)".into(),
            (Value::Text(comm), Value::Int(pid)) => format!("{comm}[{pid}]"),
            (Value::Text(comm), _) => comm.to_string(),
            _ => "(unknown owner)".into(),
        };
        let file = match (field("path"), field("inode")) {
            _ if overflow => "(others)".into(),
            (Value::Text(path), _) => path.to_string(),
            (_, Value::Int(inode)) => format!("(inode {inode})"),
            _ => "(no file)".into(),
        };
        let own = sums(if table.name == "file" {
            &TRAFFIC
        } else {
            &TIMES
        });
        self.processes.entry(process).or_default().merge(&own);
        self.files.entry(file).or_default().merge(&own);
        if let Value::Text(op) = field("op") {
            let operation = self.operations.entry(op.to_string()).or_default();
            operation.merge(&own);
            operation.merge(&sums(&["calls"]));
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(table, count)| {
            format!("{count} more rows of type {table} are left out; `iotrail explain --format json` has all.")
        })
    }

    /// The shape of `Tables` in web/data.js.
    pub fn to_json(&self) -> Json {
        let plain = |name| self.plain.get(name).map_or(&[][..], Vec::as_slice);
        json!({
            "summary": plain("summary").first(),
            "findings": plain("finding"),
            "disks": plain("disk"),
            "otherUsers": plain("other_user"),
            "processes": table(&self.processes),
            "files": table(&self.files),
            "operations": table(&self.operations),
        })
    }
}

impl Output for Digest {
    fn is_text(&self) -> bool {
        false
    }

    fn row(&mut self, table: &Table, values: &[Value<'_>]) -> io::Result<()> {
        if ["file", "operation"].contains(&table.name) {
            self.add(table, values);
            return Ok(());
        }
        let rows = self.plain.entry(table.name).or_default();
        if rows.len() == MAX_PLAIN_ROWS {
            *self.left_out.entry(table.name).or_default() += 1;
            return Ok(());
        }
        let fields = table.columns.iter().zip(values);
        let fields = fields.map(|(column, value)| (column.key.into(), to_json(column.key, value)));
        rows.push(Json::Object(Map::from_iter(fields)));
        Ok(())
    }

    fn rows(&mut self, table: &Table, rows: &[Vec<Value<'_>>]) -> io::Result<()> {
        rows.iter().try_for_each(|row| self.row(table, row))
    }

    fn header(&mut self, _: &Table) -> io::Result<()> {
        Ok(())
    }

    fn line(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn histogram(&mut self, _: &str, _: &Histogram) -> io::Result<()> {
        Ok(())
    }

    fn clear_screen(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
