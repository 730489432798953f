//! Scraping `serve`, and asking a real Prometheus about it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{env, fs};

use serde_json::Value;

use crate::lab::{Lab, Process, wait_until};

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// The body of the answer, if there is one and it is a success.
fn get(port: u16, target: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    write!(stream, "GET {target} HTTP/1.0\r\n\r\n").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.contains(" 200 ").then(|| body.to_owned())
}

pub struct Page(pub String);

impl Page {
    #[track_caller]
    pub fn scrape(port: u16) -> Self {
        Self(get(port, "/metrics").expect("serve answers"))
    }

    /// The samples of `iotrail_NAME` that have all these labels, given as `key=value key=value`.
    pub fn samples(&self, name: &str, labels: &str) -> Vec<f64> {
        let pairs = labels.split(' ').flat_map(|pair| pair.split_once('='));
        let pairs: Vec<String> = pairs.map(|(key, it)| format!("{key}=\"{it}\"")).collect();
        let sample = |line: &str| {
            let rest = line.strip_prefix("iotrail_")?.strip_prefix(name)?;
            let is_wanted =
                rest.starts_with(['{', ' ']) && pairs.iter().all(|it| rest.contains(it));
            is_wanted.then(|| rest.rsplit(' ').next().unwrap().parse().unwrap())
        };
        self.0.lines().filter_map(sample).collect()
    }

    pub fn sum(&self, name: &str, labels: &str) -> u64 {
        self.samples(name, labels).iter().sum::<f64>() as u64
    }
}

/// A command, with what `scripts/fetch-prometheus` unpacked on its path.
pub fn with_prometheus(command: &str) -> String {
    let unpacked = (env::current_exe().unwrap()).with_file_name("../prometheus/usr/bin");
    format!("env PATH=\"{}:$PATH\" {command}", unpacked.display())
}

pub struct Prometheus {
    port: u16,
    _server: Process,
}

impl Prometheus {
    /// It scrapes the port once a second.
    pub fn start(lab: &Lab, target_port: u16) -> Self {
        let settings = format!(
            "{{global: {{scrape_interval: 1s}}, \
            scrape_configs: [{{job_name: iotrail, static_configs: [{{targets: ['127.0.0.1:{target_port}']}}]}}]}}"
        );
        fs::write(lab.path("prometheus.yml"), settings).unwrap();
        let port = free_port();
        let command = format!(
            "prometheus --config.file prometheus.yml --storage.tsdb.path data \
            --web.listen-address 127.0.0.1:{port} --scrape.discovery-reload-interval 100ms 2>prometheus.log"
        );
        let mut server = lab.start(&with_prometheus(&command), "");
        wait_until("Prometheus", || {
            assert!(server.is_running(), "{}", lab.read("prometheus.log"));
            get(port, "/-/ready").is_some()
        });
        Self {
            port,
            _server: server,
        }
    }

    /// Each series' labels and value.
    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<(Value, f64)> {
        let encoded: Vec<String> = expression.bytes().map(|it| format!("%{it:02x}")).collect();
        let answer = get(
            self.port,
            &format!("/api/v1/query?query={}", encoded.concat()),
        );
        let answer = answer.unwrap_or_else(|| panic!("Prometheus refused {expression}"));
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let series = answer["data"]["result"].as_array().unwrap().iter();
        let value = |it: &Value| it["value"][1].as_str().unwrap().parse().unwrap();
        series.map(|it| (it["metric"].clone(), value(it))).collect()
    }
}
