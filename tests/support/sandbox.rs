//! A scratch folder in which to run the command as a user would.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use mockingbird_traces::{Visit, synthetic, write_dated};
use serde_json::Value;
use tempfile::TempDir;

use super::now;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_mockingbird");

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `traces`, and a directory `dir` that has published them once.
    pub(crate) fn published() -> Self {
        let sandbox = Self::new();
        sandbox.write_visits("traces", &synthetic::visits(3, 10, now()));
        sandbox.run("init dir");
        sandbox.run("publish dir --traces traces --force");
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn write_visits(&self, folder: &str, visits: &[Visit]) {
        for visit in visits {
            let mut text = Vec::new();
            write_dated(&mut text, &visit.trace, visit.recorded.unwrap_or_default()).unwrap();
            self.write(&format!("{folder}/{}", visit.name), text);
        }
    }

    /// The name and bytes of each file in `folder`.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().map(Result::unwrap);
        entries
            .map(|entry| {
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
            })
            .collect()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Runs the command, which must succeed, and gives its stdout.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> String {
        succeed(self.command(arguments))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(arguments)).unwrap()
    }

    /// Runs the command, which must fail with `cause` and then a next step.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, cause: &str) {
        let output = self.command(arguments).arg("--quiet").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments}: {message}");
        super::assert_says(&message, cause);
        assert!(
            message.lines().count() > 1 && message.ends_with(".\n"),
            "no next step in {message}"
        );
    }

    /// Runs a script, with the command on its path.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let path = format!(
            "{}:{}:/usr/sbin",
            PROGRAM.rsplit_once('/').unwrap().0,
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env("PATH", path)
            .env("no_proxy", "*");
        succeed(command)
    }

    /// Starts `serve` or `mirror` on a free port, with its log in `log`.
    pub(crate) fn start(&self, arguments: &str) -> Serving {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command =
            self.command(&format!("{arguments} --listen 127.0.0.1:0 --admin 127.0.0.1:0"));
        let mut process = Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut url = || {
            let line =
                lines.next().unwrap_or_else(|| panic!("it did not start: {}", self.text("log")));
            line.unwrap().rsplit(' ').next().unwrap().to_owned()
        };
        Serving { url: url(), admin: url(), process }
    }

    /// What curl prints, trusting the certificate of `dir`.
    #[track_caller]
    pub(crate) fn curl(&self, arguments: &str) -> String {
        self.shell(&format!("curl -sS --max-time 60 --cacert dir/tls/cert.pem {arguments}"))
    }

    /// The problems with their causes, or `ok`.
    pub(crate) fn health(&self, server: &Serving) -> String {
        self.curl(&format!("{}/health", server.admin))
    }

    pub(crate) fn status(&self, server: &Serving) -> Value {
        serde_json::from_str(&self.curl(&format!("{}/v1/status", server.url))).unwrap()
    }
}

#[track_caller]
fn succeed(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub(crate) struct Serving {
    pub(crate) url: String,
    pub(crate) admin: String,
    pub(crate) process: Process,
}

/// A child that does not outlive its test.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn terminate(&mut self) -> ExitStatus {
        Command::new("bash").args(["-c", &format!("kill -TERM {}", self.0.id())]).status().unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
