//! Links lead somewhere, and to every page.

use std::path::{Path, PathBuf};

use super::markdown::{Page, manual};
use crate::support::in_repository;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![every_link_and_anchor_resolves, the_readme_links_every_page]
}

fn target(page: &Page, link: &str) -> Result<PathBuf, &'static str> {
    let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    let path = path.canonicalize().map_err(|_| "no such file")?;
    match anchor {
        Some(anchor) if !Page::read(path.clone()).anchors().any(|it| it == anchor) => Err("no such heading"),
        _ => Ok(path),
    }
}

fn every_link_and_anchor_resolves() {
    let examples = in_repository("examples").read_dir().unwrap();
    let readmes = examples.map(|entry| entry.unwrap().path().join("README.md")).filter(|path| path.exists());
    let mut faults = Vec::new();
    for page in manual().into_iter().chain(readmes.map(Page::read)) {
        for link in page.links().into_iter().filter(|link| !link.starts_with("https://")) {
            faults.extend(
                target(&page, link).err().map(|why| format!("{}: {link}: {why}", page.path.display())),
            );
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn the_readme_links_every_page() {
    let pages = manual();
    let linked: Vec<_> = pages[0].links().iter().filter_map(|link| target(&pages[0], link).ok()).collect();
    let is_linked = |path: &Path| linked.contains(&path.canonicalize().unwrap());
    let missing: Vec<_> = pages[1..].iter().filter(|page| !is_linked(&page.path)).map(Page::name).collect();
    assert!(missing.is_empty(), "the README's table lacks {missing:?}");
}
