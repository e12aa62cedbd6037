use std::path::{Path, PathBuf};
use std::process::Command;

use aplomb_client::{Access, Client};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::{Daemon, free_port};

/// `aplomb-server` on SQLite and loopback, with the tenant `shop`.
pub struct Server {
    daemon: Option<Daemon>,
    folder: TempDir,
    flags: Vec<String>,
    pub url: String,
    /// The first admin's token.
    pub admin: String,
}

impl Server {
    pub const TENANT: &str = "shop";

    pub fn start(flags: &[&str]) -> Server {
        let mut server = Server {
            daemon: None,
            folder: tempfile::tempdir().unwrap(),
            flags: flags.iter().map(ToString::to_string).collect(),
            url: format!("http://127.0.0.1:{}", free_port()),
            admin: String::new(),
        };
        server.resume();
        server.admin = Access::line_in(&server.data().join("admin-token")).unwrap();
        server.post("/api/v1/tenants", json!({"name": Server::TENANT}));
        server
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn program() -> PathBuf {
        let program = Path::new(env!("CARGO_BIN_EXE_aplomb")).with_file_name("aplomb-server");
        assert!(program.exists(), "{} is missing: run `cargo build -p aplomb-server`", program.display());
        program
    }

    /// `aplomb-server`, aimed at this one's data.
    pub fn command(&self) -> Command {
        let mut command = Command::new(Server::program());
        command.env_clear().env("APLOMB_SERVER_DATA", self.data());
        command
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    /// At the same address.
    pub fn resume(&mut self) {
        let mut command = self.command();
        command.args(&self.flags).env("APLOMB_SERVER_LISTEN", self.url.trim_start_matches("http://"));
        self.daemon = Some(Daemon::start(&command, "KILL", "Listening on "));
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        self.daemon.as_ref().unwrap().signal(signal);
    }

    fn client(&self) -> Client {
        Client::new(Access {
            url: self.url.clone(),
            token: self.admin.clone(),
            tenant: None,
            authority: None,
        })
        .unwrap()
    }

    /// As the admin.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.client().get(path).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.client().post(path, &body).unwrap()
    }

    /// A token of `shop`, named after its role.
    pub fn token(&self, role: &str) -> String {
        let new = json!({"name": role, "role": role, "seconds": 3600});
        self.post("/api/v1/tenants/shop/tokens", new)["token"].as_str().unwrap().to_owned()
    }

    /// The variables that aim `aplomb` at this server.
    pub fn variables(&self, token: &str) -> [(&'static str, String); 2] {
        [("APLOMB_SERVER", self.url.clone()), ("APLOMB_TOKEN", token.to_owned())]
    }
}
