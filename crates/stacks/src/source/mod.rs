//! What a root or a template declares, and which files it is made of.

mod changed;
mod outline;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use aplomb_project::project_file::StackEntry;
use aplomb_template::{Error, Result};

pub use self::changed::changed_since;
use self::outline::{Block, Body};
use crate::Instance;
use crate::estate::Shared;
use crate::stored::{self, cannot};

const TOFU_FILES: &[&str] = &[".tf", ".tf.json", ".tofu", ".tofu.json"];
const PACKER_FILES: &[&str] = &[".pkr.hcl", ".pkr.json"];
/// The programs read these without being told.
const VARIABLE_FILES: &[&str] = &[
    "/terraform.tfvars",
    "/terraform.tfvars.json",
    ".auto.tfvars",
    ".auto.tfvars.json",
    ".auto.pkrvars.hcl",
    ".auto.pkrvars.json",
];
/// The attributes of Packer's builders and provisioners that name what goes into an image.
const PACKER_INPUTS: &[&str] = &[
    "cd_files",
    "floppy_dirs",
    "floppy_files",
    "galaxy_file",
    "http_directory",
    "playbook_dir",
    "playbook_file",
    "playbook_files",
    "role_paths",
    "script",
    "scripts",
    "source",
    "sources",
    "user_data_file",
];
pub const LOCK_FILE: &str = ".terraform.lock.hcl";

#[derive(Default)]
pub struct Source {
    pub program: PathBuf,
    pub is_packer: bool,
    pub variables: HashMap<String, Variable>,
    /// A saved plan holds no ephemeral variable, and cannot be opened without those of its encryption.
    pub applies_with_variables: bool,
    pub backend: Option<Backend>,
    /// The root, and the local modules that it calls at any depth.
    pub folders: BTreeSet<PathBuf>,
    /// The configuration, and the files and folders that it names.
    pub files: BTreeSet<PathBuf>,
    pub variable_files: Vec<PathBuf>,
    /// `FILE:LINE` of the root's resources and modules.
    places: HashMap<String, String>,
}

#[derive(Debug)]
pub struct Backend {
    /// Such as `s3`. The `cloud` block has none.
    pub kind: Option<String>,
    /// Lines of HCL.
    pub settings: String,
}

pub struct Variable {
    pub is_sensitive: bool,
    pub default: Vec<String>,
}

fn ends_with_any(path: &Path, ends: &[&str]) -> bool {
    ends.iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()))
}

fn visible_files(folder: &Path) -> std::io::Result<BTreeSet<PathBuf>> {
    let visible =
        folder.read_dir()?.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    Ok(visible.map(|entry| entry.path()).collect())
}

fn body_of(file: &Path) -> Result<Body> {
    let text = stored::read_if_there(file)?.unwrap_or_default();
    let is_json = ends_with_any(file, &[".json"]);
    Ok(if is_json {
        Body::of_json(&serde_json::from_str(&text).unwrap_or_default())
    } else {
        Body::of_hcl(&text)
    })
}

fn encrypts_with_variables(terraform: &Body) -> bool {
    let blocks = terraform.blocks.iter().filter(|block| block.kind == "encryption");
    let mut settings =
        blocks.flat_map(|block| block.body.all_attributes()).chain(terraform.attribute("encryption"));
    settings.any(|setting| ["var.", "local."].iter().any(|start| setting.written.contains(start)))
}

fn joined(folder: &Path, name: &str) -> PathBuf {
    aplomb_pytext::path::normalize(&folder.join(name).to_string_lossy()).into()
}

fn default_program(shared: &Shared, is_packer: bool) -> &'static str {
    let path = shared.environment.vars.get("PATH").map_or("", String::as_str);
    let is_installed = |name| std::env::split_paths(path).any(|folder| folder.join(name).is_file());
    match is_packer {
        true => "packer",
        false if !is_installed("tofu") && is_installed("terraform") => "terraform",
        false => "tofu",
    }
}

impl Source {
    pub fn read(entry: &StackEntry, shared: &Shared) -> Result<Source> {
        let shown = shared.relative(&entry.dir);
        let files = visible_files(&entry.dir).map_err(cannot("read the folder", Path::new(&shown)))?;
        let has = |ends| files.iter().any(|file| ends_with_any(file, ends));
        let is_packer = match entry.program.as_ref().and_then(|program| program.file_name()) {
            Some(name) => name.to_string_lossy().contains("packer"),
            None => has(PACKER_FILES) && !has(TOFU_FILES),
        };
        if !has(if is_packer { PACKER_FILES } else { TOFU_FILES }) {
            let wanted = if is_packer { "*.pkr.hcl" } else { "*.tf" };
            return Err(Error::invalid(format!("the folder {shown} has no {wanted} file")));
        }
        let mut source = Source {
            program: entry.program.clone().unwrap_or_else(|| default_program(shared, is_packer).into()),
            is_packer,
            variable_files: files
                .iter()
                .filter(|file| ends_with_any(file, VARIABLE_FILES))
                .cloned()
                .collect(),
            ..Source::default()
        };
        source.add_module(&entry.dir, &entry.dir, shared)?;
        Ok(source)
    }

    fn add_module(&mut self, folder: &Path, root: &Path, shared: &Shared) -> Result<()> {
        if !self.folders.insert(folder.to_owned()) {
            return Ok(());
        }
        let ends = if self.is_packer { PACKER_FILES } else { TOFU_FILES };
        // The real program reports a module that is missing.
        for file in
            visible_files(folder).unwrap_or_default().into_iter().filter(|file| ends_with_any(file, ends))
        {
            let body = body_of(&file)?;
            self.add_named_files(&body, folder, root, shared);
            for block in &body.blocks {
                if folder == root {
                    self.declare(block, format!("{}:{}", shared.relative(&file), block.line));
                }
                let called = block.body.attribute("source").filter(|_| block.kind == "module");
                let called = called.and_then(|source| source.literals.first());
                if let Some(path) = called.filter(|path| path.starts_with("./") || path.starts_with("../")) {
                    self.add_module(&joined(folder, path), root, shared)?;
                }
            }
            self.files.insert(file);
        }
        Ok(())
    }

    fn add_named_files(&mut self, body: &Body, folder: &Path, root: &Path, shared: &Shared) {
        for attribute in body.all_attributes() {
            let is_input = self.is_packer && PACKER_INPUTS.contains(&attribute.name.as_str());
            for name in if is_input { &attribute.literals } else { &attribute.paths } {
                let name = name.replace("${path.module}", &folder.to_string_lossy());
                let path = joined(root, &name.replace("${path.root}", ".").replace("${path.cwd}", "."));
                // A folder that holds the root also holds what its runs leave behind.
                if path.starts_with(shared.file.root()) && !root.starts_with(&path) {
                    let matches = is_input.then(|| aplomb_pytext::wildcard::expand(&path.to_string_lossy()));
                    self.files.extend(matches.into_iter().flatten().chain([path]));
                }
            }
        }
    }

    fn declare(&mut self, block: &Block, place: String) {
        let Block { kind, labels, body, .. } = block;
        match (kind.as_str(), &labels[..]) {
            ("variable", [name]) => {
                let is_set = |flag| body.attribute(flag).is_some_and(|it| it.written.contains("true"));
                let default = body.attribute("default").map(|it| it.literals.clone()).unwrap_or_default();
                let variable = Variable { is_sensitive: is_set("sensitive") || is_set("ephemeral"), default };
                self.variables.insert(name.clone(), variable);
                self.applies_with_variables |= is_set("ephemeral");
            }
            ("variables", []) => self.variables.extend(
                body.attributes
                    .iter()
                    .map(|it| (it.name.clone(), Variable { is_sensitive: false, default: Vec::new() })),
            ),
            ("terraform", []) => {
                self.applies_with_variables |= encrypts_with_variables(body);
                for inner in
                    body.blocks.iter().filter(|inner| matches!(inner.kind.as_str(), "backend" | "cloud"))
                {
                    let lines = inner
                        .body
                        .all_attributes()
                        .into_iter()
                        .map(|it| format!("{} = {}\n", it.name, it.written));
                    self.backend =
                        Some(Backend { kind: inner.labels.first().cloned(), settings: lines.collect() });
                }
            }
            ("resource", [_, _]) => drop(self.places.insert(labels.join("."), place)),
            ("module", [name]) => drop(self.places.insert(format!("module.{name}"), place)),
            _ => {}
        }
    }

    /// Where the root declares a resource, or the module that holds it.
    pub fn place_of(&self, address: &str) -> Option<String> {
        let declared: Vec<&str> = address.split(['.', '[']).take(2).collect();
        self.places.get(&declared.join(".")).cloned()
    }

    /// The texts that these variable files give to sensitive variables.
    pub fn sensitive_texts<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
        let sensitive = || self.variables.iter().filter(|(_, variable)| variable.is_sensitive);
        let mut texts: Vec<String> = sensitive().flat_map(|(_, variable)| variable.default.clone()).collect();
        for body in files.filter(|_| sensitive().next().is_some()).flat_map(|file| body_of(file)) {
            texts.extend(
                sensitive().filter_map(|(name, _)| body.attribute(name)).flat_map(|it| it.literals.clone()),
            );
        }
        texts
    }
}

impl Instance {
    /// By path in the project. Line ends do not count, since checkouts can differ in them.
    pub(crate) fn file_digests<'a>(
        &self,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<BTreeMap<String, String>> {
        let mut digests = BTreeMap::new();
        for path in paths.filter(|path| path.exists()) {
            // Only ignore files that every checkout has.
            let mut walk = ignore::WalkBuilder::new(path);
            walk.hidden(false).git_global(false).git_exclude(false).require_git(false).follow_links(true);
            for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
                let file = entry.map_err(|error| Error::invalid(error.to_string()))?.into_path();
                if file.is_file() {
                    digests.insert(
                        self.shared.relative(&file),
                        file_digest(&file).map_err(cannot("read", &file))?,
                    );
                }
            }
        }
        Ok(digests)
    }
}

fn file_digest(file: &Path) -> std::io::Result<String> {
    const LARGEST_TEXT: u64 = 16 << 20;
    if file.metadata()?.len() > LARGEST_TEXT {
        return Ok(blake3::Hasher::new().update_reader(std::fs::File::open(file)?)?.finalize().to_string());
    }
    Ok(match String::from_utf8(std::fs::read(file)?) {
        Ok(text) => stored::digest(text.replace("\r\n", "\n")),
        Err(binary) => stored::digest(binary.as_bytes()),
    })
}
