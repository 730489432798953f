//! `serve`, `top` and `diff`, run without root on the recording that `replay.rs` describes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output, Stdio};

fn iotrail(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_iotrail"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"));
    command.args(words.replace('@', "v1-ext4.iotrail").split(' '));
    command
}

fn run(words: &str) -> (Option<i32>, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = iotrail(words).output().unwrap();
    let text = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert!(!text.contains('\x1b'), "{text}");
    (status.code(), text)
}

struct Server(Child, String);

impl Server {
    fn start() -> Self {
        let mut command = iotrail("serve --listen 0 --input @");
        let mut server = Self(
            command.stderr(Stdio::piped()).spawn().unwrap(),
            String::new(),
        );
        let lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
        let url = (lines.map(Result::unwrap)).find(|line| line.starts_with("Serving http://"));
        server.1 = url.unwrap().split('/').nth(2).unwrap().to_owned();
        server
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.1).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, request: &str) -> String {
        let mut answer = String::new();
        let _ = self.send(request).read_to_string(&mut answer);
        answer
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn serve_answers_past_slow_and_wrong_clients() {
    let server = Server::start();
    assert!(server.1.starts_with("127.0.0.1:"));
    let slow = ["", "GET /metrics HTT", "GET /metrics HTTP/1.1\r\n\r\n"].repeat(15);
    let mut slow: Vec<_> = slow.into_iter().map(|it| server.send(it)).collect();
    for (request, status) in [
        ("GET /nothing HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\n\r\n", "405"),
        ("hello\n\n", "400"),
        (&"x".repeat(16 << 10), "431"),
    ] {
        assert_eq!(server.ask(request).split(' ').nth(1), Some(status));
    }
    assert!(
        server
            .ask("HEAD /metrics HTTP/1.0\r\n\r\n")
            .ends_with("\r\n\r\n")
    );
    let page = server.ask("GET /metrics?x HTTP/1.1\r\nHost: here\r\n\r\n");
    assert!(
        page.contains("disk=\"vda\",op=\"write\",origin=\"direct\"} 409600\n"),
        "{page}"
    );
    assert!(
        !page.contains("iotrail_cache"),
        "a recording has no such sums"
    );
    assert_eq!(slow[0].read(&mut [0]).unwrap(), 0, "the oldest made room");

    let (status, said) = run(&format!("serve --listen {} --input @", server.1));
    assert!(status == Some(1) && said.contains("--listen"), "{said}");
    assert_eq!(run("serve --listen nowhere --input @").0, Some(2));
}

#[test]
fn top_prints_plain_intervals_into_a_pipe() {
    let (status, text) = run("top --input @");
    assert!(
        status == Some(0) && text.contains("/mnt/data/cold"),
        "{text}"
    );
    let (_, text) = run("top 1h --input @ --by files --rows 1 --sort write --format json");
    let rows: Vec<serde_json::Value> = text.lines().flat_map(serde_json::from_str).collect();
    let pick = |row: &serde_json::Value| {
        ["path", "note", "written_bytes"]
            .map(|key| row[key].to_string())
            .join(" ")
    };
    assert_eq!(pick(&rows[0]), r#""/mnt/data/direct" null 409600"#);
    assert_eq!(pick(&rows[1]), r#"null "(others)" 266240"#);
    assert_eq!(rows[2]["type"], "loss");
}

#[test]
fn diff_exits_by_its_rules() {
    for (words, status, said) in [
        (
            "diff @ @ --fail-on p99>+0% --fail-on file.bytes>+0",
            0,
            "No count or size changed",
        ),
        (
            "diff @ @ --comm direct --fail-on write.count>99",
            4,
            "write.count>99: 100 → 100",
        ),
        ("diff @ @ --format csv", 0, "/mnt/data/cold"),
        ("diff @ @ --fail-on p99", 2, "in quotes"),
        ("diff - -", 2, "only one"),
        ("diff @ absent", 1, "absent"),
    ] {
        let (code, text) = run(words);
        assert!(
            code == Some(status) && text.contains(said),
            "{words}: {text}"
        );
    }
}
