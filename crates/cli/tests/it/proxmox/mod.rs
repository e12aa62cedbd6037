//! Proxmox VE, with stand-ins for its API and for `pct`.

mod containers;
mod drift;
mod inventory;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;
use serde_json::Value as Json;

use crate::support::{Project, Run, in_repository};

pub fn tests() -> Vec<Trial> {
    [containers::tests, drift::tests, inventory::tests].iter().flat_map(|suite| suite()).collect()
}

const SECRET: &str = "5ecre7-0f-7he-70ken";

/// A project, and a server with the cluster of `tests/proxmox/cluster.json`. Its certificate is `pve.pem`.
pub struct Pve {
    pub project: Project,
    pub url: String,
    server: Child,
}

impl Pve {
    pub fn start() -> Pve {
        let project = Project::new();
        let flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pve -keyout ../pve.key \
                     -out pve.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        Run::of(project.command("openssl").args(flags.split(' '))).success();
        project.write("../cluster.json", fs::read(in_repository("tests/proxmox/cluster.json")).unwrap());
        project.write("../requests", "");
        project.write("../password", "vault password");
        let mut server = project.command(in_repository("tests/proxmox/server"));
        server.args(["../cluster.json", "pve.pem", "../pve.key", "../requests"]);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Pve { project, url: format!("https://127.0.0.1:{port}"), server }
    }

    pub fn change(&self, edit: impl FnOnce(&mut Json)) {
        let mut cluster =
            serde_json::from_slice(&fs::read(self.project.path("../cluster.json")).unwrap()).unwrap();
        edit(&mut cluster);
        self.project.write("../cluster.json", cluster.to_string());
    }

    /// With the server's address and the vault's password, but no login.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.aplomb_command();
        command.args(args).env("PROXMOX_URL", &self.url);
        command.env("ANSIBLE_VAULT_PASSWORD_FILE", self.project.path("../password"));
        command
    }

    /// With the token in its environment. Every run must keep that to itself, and only read.
    fn aplomb(&self, args: &[&str]) -> Run {
        let login =
            [("PROXMOX_USER", "audit@pve"), ("PROXMOX_TOKEN_ID", "reader"), ("PROXMOX_TOKEN_SECRET", SECRET)];
        let run = Run::of(self.command(args).envs(login));
        assert!(!run.to_string().contains(SECRET), "{run}");
        assert_eq!(self.other_than_get(), [""; 0]);
        run
    }

    fn other_than_get(&self) -> Vec<String> {
        let requests = fs::read_to_string(self.project.path("../requests")).unwrap();
        requests.lines().filter(|line| !line.starts_with("GET ")).map(String::from).collect()
    }

    fn seal(&self, file: &str, clear: &str) {
        self.project.write(file, clear);
        Run::of(&mut self.command(&["secret", "seal", file, "--vault"])).success();
    }
}

impl Drop for Pve {
    /// Waiting closes the server's input, which ends it.
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}
