use std::io::{Read, Seek};

use model::{Column, Style, row};

use super::*;

const HOSTILE: &str = "=a\"b,\n\x1b\u{9b}\u{202e}é\\";

fn tables() -> [Table; 2] {
    let io = [
        Column::new("comm", "").shown("COMM", 6, Style::Cut),
        Column::new("ns", "").shown("LAT(ms)", 8, Style::MILLISECONDS),
        Column::new("", "").shown("FILE", 9, Style::Text),
    ];
    let sums = [Column::new("buckets", ""), Column::new("ns", "")];
    [Table::new("io", io), Table::new("sum", sums)]
}

fn histogram() -> Histogram {
    let mut histogram = Histogram::new(1000);
    histogram.add_sum(4, 4000);
    histogram.add(3999);
    histogram
}

fn written(
    format: Format,
    write: impl Fn(&mut dyn Output, &[Table; 2]) -> io::Result<()>,
) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let mut out = open(
        format,
        Box::new(file.try_clone().unwrap()),
        false,
        &tables(),
    );
    write(&mut *out, &tables()).unwrap();
    out.flush().unwrap();
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}

fn sample(out: &mut dyn Output, [io, sum]: &[Table; 2]) -> io::Result<()> {
    out.clear_screen()?;
    out.header(io)?;
    out.row(io, &row![HOSTILE, 999_999_500u64, "\x1b[2J"])?;
    out.row(io, &row!["cat", None::<u64>, ""])?;
    out.row(sum, &[Value::Buckets(&histogram()), 7u64.into()])?;
    out.histogram("usecs", &histogram())
}

#[test]
fn text_is_aligned_inert_and_laid_out_as_bcc_does() {
    let expected = r#"COMM    LAT(ms) FILE
=a"b,\ 1000.000 \x1b[2J
cat           ?
     usecs               : count    distribution
         0 -> 1          : 4        |****************************************|
         2 -> 3          : 1        |**********                              |
"#;
    assert_eq!(written(Format::Text, sample), expected);
}

#[test]
fn known_rows_take_only_the_width_they_need() {
    let rows = [row!["é", 12_345u64, "/a"].to_vec()];
    let text = written(Format::Text, |out, [io, _]| out.rows(io, &rows));
    assert_eq!(text, "COMM  LAT(ms)  FILE\né       0.012  /a\n");
}

#[test]
fn json_keeps_names_whole_and_holds_no_controls() {
    let text = written(Format::Json, sample);
    let lines: Vec<&str> = text.lines().collect();
    let first: serde_json::Value = serde_json::from_str(lines[0]).unwrap();
    assert_eq!(first["comm"], HOSTILE);
    assert!(!lines[0].chars().any(model::text::is_active));
    assert_eq!(lines[1], r#"{"type":"io","comm":"cat","ns":null}"#);
    assert_eq!(
        lines[2],
        r#"{"type":"sum","buckets":[{"low":0,"high":1999,"count":4},{"low":2000,"high":3999,"count":1}],"ns":7}"#
    );
}

#[test]
fn csv_has_one_header_and_no_formulas() {
    let expected = r#"type,comm,ns,buckets
io,"'=a""b,\n\x1b\u{9b}\u{202e}é\",999999500,
io,cat,,
sum,,7,0-1999:4 2000-3999:1
"#;
    assert_eq!(written(Format::Csv, sample), expected);
    assert_eq!(
        written(Format::Csv, |_, _| Ok(())),
        "type,comm,ns,buckets\n"
    );
}
