use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;
use ureq::http::{HeaderMap, Request};

use super::{Daemon, Postgres};

const READY: &str = "Listening on ";

/// A data folder, with SQLite in it or with a database in PostgreSQL. Replicas share one.
#[derive(Clone)]
pub struct Storage {
    folder: Arc<TempDir>,
    postgres: Option<(Arc<Postgres>, String)>,
}

pub struct Server {
    pub daemon: Daemon,
    pub storage: Storage,
    pub url: String,
    /// The first admin's token.
    pub admin: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Storage {
    pub fn sqlite() -> Storage {
        Storage { folder: Arc::new(tempfile::tempdir().unwrap()), postgres: None }
    }

    pub fn postgres() -> Storage {
        Storage::in_cluster(Postgres::shared())
    }

    pub fn in_cluster(cluster: Arc<Postgres>) -> Storage {
        let url = cluster.new_database();
        Storage { postgres: Some((cluster, url)), ..Storage::sqlite() }
    }

    /// For the test's own files.
    pub fn scratch(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.scratch().join("da ta?")
    }

    /// `aplomb-server`, aimed at this storage.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_aplomb-server"));
        command.args(args).env_clear().env("APLOMB_SERVER_DATA", self.data()).current_dir(self.scratch());
        command.envs(self.postgres.as_ref().map(|(_, url)| ("APLOMB_SERVER_DATABASE", url)));
        command
    }

    /// The exit code, and all that it printed.
    pub fn run(&self, args: &[&str]) -> (i32, String) {
        let output = self.command(args).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
    }

    #[track_caller]
    pub fn succeed(&self, args: &[&str]) -> String {
        let (code, printed) = self.run(args);
        assert_eq!(code, 0, "{args:?}: {printed}");
        printed
    }

    /// Changes the database behind the server's back.
    pub fn execute(&self, sql: &str) {
        self.execute_around(sql, || ());
    }

    /// The connection, with any lock that it has taken, lasts until `meanwhile` is done.
    pub fn execute_around(&self, sql: &str, meanwhile: impl FnOnce()) {
        let file = aplomb_client::escape(self.data().join("aplomb.db").to_str().unwrap());
        let url = self.postgres.as_ref().map_or(format!("sqlite:{file}"), |(_, url)| url.clone());
        sqlx::any::install_default_drivers();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut connection = AnyConnection::connect(&url).await.unwrap();
            connection.execute(AssertSqlSafe(sql)).await.unwrap();
            meanwhile();
            connection.close().await.unwrap();
        });
    }

    /// Every row, as a backup has it.
    pub fn dump(&self) -> String {
        self.succeed(&["backup", "dump"]);
        std::fs::read_to_string(self.scratch().join("dump")).unwrap()
    }
}

impl Server {
    pub fn start(storage: Storage, flags: &[&str]) -> Server {
        let mut command = storage.command(flags);
        let daemon = Daemon::start(command.env("APLOMB_SERVER_LISTEN", "127.0.0.1:0"), "KILL", READY);
        let url = daemon.log().split_once(READY).unwrap().1.lines().next().unwrap().to_owned();
        let admin =
            std::fs::read_to_string(storage.data().join("admin-token")).unwrap_or_default().trim().to_owned();
        Server { daemon, storage, url, admin }
    }

    pub fn agent() -> ureq::Agent {
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().into()
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let (head, mut body) = Server::agent().run(request.body(body).unwrap()).unwrap().into_parts();
        Answer { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }

    pub fn call(&self, token: &str, method: &str, path: &str, body: Option<Value>) -> Answer {
        let headers = [("authorization", &*format!("Bearer {token}")), ("content-type", "application/json")];
        self.send(method, path, &headers, &body.map(|body| body.to_string()).unwrap_or_default())
    }

    #[track_caller]
    pub fn get(&self, token: &str, path: &str) -> Value {
        self.call(token, "GET", path, None).json()
    }

    #[track_caller]
    pub fn post(&self, token: &str, path: &str, body: Value) -> Value {
        self.call(token, "POST", path, Some(body)).json()
    }

    pub fn add_tenant(&self, name: &str) {
        self.post(&self.admin, "/api/v1/tenants", json!({"name": name}));
    }

    /// A token named after its role.
    pub fn token(&self, tenant: &str, role: &str) -> String {
        let new = json!({"name": role, "role": role, "seconds": 3600});
        let issued = self.post(&self.admin, &format!("/api/v1/tenants/{tenant}/tokens"), new);
        issued["token"].as_str().unwrap().to_owned()
    }
}

impl Answer {
    /// Of a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.daemon.log();
        if std::thread::panicking() {
            let _ = writeln!(std::io::stderr(), "The server's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
