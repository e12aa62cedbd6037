//! The data folder, and how commands find the database or the running server.

use std::fs::File;
use std::io::{self, Write as _};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use aplomb_api::Role;
use aplomb_client::{Access, Client};
use clap::Args;

use crate::access::{Holder, LONGEST_LIFE, credentials};
use crate::audit;
use crate::bus::Bus;
use crate::failure::{Failure, Result, cannot};
use crate::store::{Store, Write};

const DATABASE: &str = "aplomb.db";
const ADMIN_TOKEN: &str = "admin-token";
pub const URL: &str = "url";

#[derive(Args)]
pub struct Home {
    /// The data folder [default: /var/lib/aplomb-server for root, else ~/.local/state/aplomb-server]
    #[arg(long, env = "APLOMB_SERVER_DATA", value_name = "FOLDER")]
    data: Option<PathBuf>,
}

#[derive(Args)]
pub struct Database {
    #[command(flatten)]
    pub home: Home,
    /// A postgres:// address, in place of SQLite in the data folder
    #[arg(long, env = "APLOMB_SERVER_DATABASE", hide_env_values = true, value_name = "URL")]
    pub database: Option<String>,
}

/// `APLOMB_SERVER` and its token, or else the server of the data folder, as its first admin.
#[derive(Args)]
pub struct Remote {
    #[command(flatten)]
    home: Home,
    /// The tenant; without one, the whole organisation
    #[arg(long, env = "APLOMB_TENANT", value_name = "NAME")]
    pub tenant: Option<String>,
}

impl Home {
    fn folder(&self) -> PathBuf {
        let state = match std::env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()) {
            Some(folder) => folder.into(),
            None if rustix::process::geteuid().is_root() => "/var/lib".into(),
            None => std::env::home_dir().unwrap_or_default().join(".local/state"),
        };
        self.data.clone().unwrap_or_else(|| state.join("aplomb-server"))
    }

    fn make(&self) -> Result<PathBuf> {
        let folder = self.folder();
        aplomb_pytext::whole::make_private_folder(&folder).map_err(cannot("create", &folder))?;
        Ok(folder)
    }

    /// What root makes in a service's folder must be the service's. Only for a file that this process has just made.
    fn hand_over(&self, file: &File) -> io::Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        let folder = self.folder().metadata()?;
        fchown(file, Some(folder.uid()), Some(folder.gid()))
    }

    pub fn put(&self, name: &str, line: &str) -> Result<PathBuf> {
        let path = self.make()?.join(name);
        let mut staged = Staged::beside(&path)?;
        self.hand_over(staged.file.as_file()).map_err(cannot("write", &path))?;
        writeln!(staged.file, "{line}").map_err(cannot("write", &path))?;
        staged.finish()?;
        Ok(path)
    }

    /// The file is written first, so that no token is in force which nobody has.
    pub async fn issue_admin_token(&self, mut write: Write) -> Result<PathBuf> {
        let holder =
            Holder::Token { name: "admin".into(), role: Role::Admin, project: None, made_by: Vec::new() };
        let issued = credentials::issue(&mut write, "", &holder, Some(LONGEST_LIFE)).await?;
        let detail = format!("Made the token admin ({}), as admin of the organisation.", issued.id);
        audit::record(&mut write, "", audit::OPERATOR, "token.create", &detail).await?;
        let path = self.put(ADMIN_TOKEN, &issued.token)?;
        write.commit().await?;
        Ok(path)
    }
}

impl Database {
    pub async fn open_or_create(&self, bus: Bus) -> Result<Store> {
        if self.database.is_none() {
            // SQLite would let everyone read it. Its journal gets the same mode.
            let path = self.home.make()?.join(DATABASE);
            match File::options().write(true).create_new(true).mode(0o600).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => made.and_then(|file| self.home.hand_over(&file)).map_err(cannot("create", &path))?,
            }
        }
        self.open_with(bus).await
    }

    pub async fn open(&self) -> Result<Store> {
        self.open_with(Bus::local()).await
    }

    async fn open_with(&self, bus: Bus) -> Result<Store> {
        let path = self.home.folder().join(DATABASE);
        match &self.database {
            Some(url) => Store::postgresql(url, bus).await,
            None => {
                // SQLite does not say why it cannot open a file.
                path.metadata().map_err(cannot("open", &path))?;
                Store::sqlite(&path, bus).await.map_err(cannot("open", &path))
            }
        }
    }
}

impl Remote {
    pub fn client(&self) -> Result<Client> {
        let (folder, variable) = (self.home.folder(), |name: &str| std::env::var(name).ok());
        let access = match Access::from_variables(variable)? {
            Some(access) => access,
            None => {
                let line = |name| {
                    Access::line_in(&folder.join(name)).map_err(|error| {
                        Failure::invalid(error)
                            .with_hint("set APLOMB_SERVER and APLOMB_TOKEN, or pass --data")
                    })
                };
                let authority = variable("APLOMB_SERVER_CA").map(PathBuf::from);
                Access { url: line(URL)?, token: line(ADMIN_TOKEN)?, tenant: None, authority }
            }
        };
        Ok(Client::new(Access { tenant: self.tenant.clone(), ..access })?)
    }

    /// The path of `rest` in the tenant, or in the organisation if none is named.
    pub fn path(&self, rest: &str) -> String {
        match &self.tenant {
            Some(tenant) => format!("/api/v1/tenants/{}{rest}", aplomb_client::escape(tenant)),
            None => format!("/api/v1{rest}"),
        }
    }
}

/// A private file that takes the place of `path` only once it is whole and on disk.
pub struct Staged<'p> {
    pub file: tempfile::NamedTempFile,
    path: &'p Path,
}

impl<'p> Staged<'p> {
    pub fn beside(path: &'p Path) -> Result<Self> {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path));
        Ok(Staged { file: file.map_err(cannot("write", path))?, path })
    }

    pub fn finish(self) -> Result<()> {
        let Staged { file, path } = self;
        let settle = || {
            file.as_file().sync_all()?;
            let folder = File::open(file.path().with_file_name("."))?;
            file.persist(path)?;
            folder.sync_all()
        };
        settle().map_err(cannot("write", path))
    }
}
