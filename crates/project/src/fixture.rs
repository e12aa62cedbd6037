//! A project in a temporary folder, for tests.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use aplomb_secrets::{Password, Vault};
use aplomb_template::Error;

use crate::Environment;

pub(crate) struct Fixture {
    _folder: tempfile::TempDir,
    pub environment: Environment,
}

impl Fixture {
    /// Files that start with `#!` are executable.
    pub fn new(files: &[(&str, &str)]) -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home").display().to_string();
        let environment = Environment { vars: [("HOME".into(), home)].into(), cwd: folder.path().into() };
        let fixture = Fixture { _folder: folder, environment };
        files.iter().for_each(|(name, content)| fixture.write(name, content));
        fixture
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (path, content) = (self.path(name), content.as_ref());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        if content.starts_with(b"#!") {
            // Only a copy is safe to run: a child of another test may still hold this file open.
            let draft = path.with_extension("draft");
            std::fs::rename(&path, &draft).unwrap();
            assert!(std::process::Command::new("cp").args([&draft, &path]).status().unwrap().success());
            std::fs::remove_file(draft).unwrap();
            self.set_mode(name, 0o755);
        }
    }

    pub fn set_mode(&self, name: &str, mode: u32) {
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.environment.cwd.join(name)
    }

    /// The text with `.` in place of the temporary folder.
    pub fn relative(&self, text: &str) -> String {
        text.replace(self.environment.cwd.to_str().unwrap(), ".")
    }

    /// An error on one line: `./file:line: message; hint`.
    pub fn describe(&self, error: &Error) -> String {
        let origin = error.origin().map(|origin| format!("{origin}: ")).unwrap_or_default();
        let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
        self.relative(&format!("{origin}{error}{hint}"))
    }
}

pub(crate) fn vault(password: &str) -> Vault {
    Vault::new(vec![Password { id: None, bytes: password.into() }])
}

pub(crate) fn sealed(password: &str, clear: &str) -> String {
    vault(password).seal(clear.as_bytes(), None).unwrap()
}
