use aplomb_protocol::{Data, Fields, Payload, fields};
use indexmap::IndexMap;

use crate::{Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct PackageFacts;

choices! {
    pub enum Strategy { All = "all", First = "first" }
}

params! {
    pub struct Args {
        /// Whose packages to list: `apt`, `rpm` (also `dnf`, `dnf5`, `yum` and `zypper`), or `auto` for both.
        manager: Vec<String> = "auto",
        /// Whether to stop at the first manager that has any packages.
        strategy: Strategy = "first",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Manager {
    Apt,
    Rpm,
}

impl Args {
    fn managers(&self) -> Result<Vec<Manager>> {
        let mut managers = Vec::new();
        for name in &self.manager {
            let meant: &[Manager] = match name.to_lowercase().as_str() {
                "auto" => &[Manager::Apt, Manager::Rpm],
                "apt" => &[Manager::Apt],
                "rpm" | "dnf" | "dnf5" | "yum" | "zypper" => &[Manager::Rpm],
                _ => return Err(Failure::new(format!("Unsupported package managers requested: {name}"))),
            };
            managers.extend(meant.iter().filter(|manager| !managers.contains(*manager)).collect::<Vec<_>>());
        }
        Ok(managers)
    }
}

impl Module for PackageFacts {
    const NAME: &'static str = "package_facts";
    const SUMMARY: &'static str = "Returns the installed packages as the fact `packages`.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = Vec<Fields>;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Vec<Fields>> {
        let mut packages = Vec::new();
        for manager in args.managers()? {
            match manager {
                _ if args.strategy == Strategy::First && !packages.is_empty() => {}
                Manager::Apt if host.which("apt-get").is_some() => packages.extend(debs(host)?),
                Manager::Rpm if host.which("rpm").is_some() => packages.extend(rpms(host)?),
                _ => {}
            }
        }
        Ok(packages)
    }

    fn plan(args: &Args, packages: &Vec<Fields>) -> Result<Plan> {
        if packages.is_empty() {
            return Err(Failure::new(format!(
                "Could not detect a supported package manager from the following list: {}. Only apt and rpm are supported.",
                args.manager.join(", ")
            )));
        }
        let mut by_name = IndexMap::<&str, Vec<Fields>>::new();
        for package in packages {
            by_name.entry(package["name"].as_str().unwrap_or_default()).or_default().push(package.clone());
        }
        by_name.sort_keys();
        let all: Fields =
            by_name.into_iter().map(|(name, list)| (name.to_owned(), Data::from(list))).collect();
        Ok(Plan::returning(fields! { "ansible_facts" => fields! { "packages" => all } }))
    }
}

fn debs(host: &mut Host) -> Result<Vec<Fields>> {
    let mut debs = host.debs()?;
    debs.retain(|deb| deb.is_installed);
    let origins = host.origins_of(&debs)?;
    let mut packages = Vec::new();
    for (deb, origin) in debs.into_iter().zip(origins) {
        packages.push(fields! {
            "name" => host.short_package_name(&format!("{}:{}", deb.name, deb.architecture))?,
            "version" => deb.version,
            "arch" => deb.architecture,
            "category" => deb.section,
            "origin" => origin,
            "source" => "apt",
        });
    }
    Ok(packages)
}

fn rpms(host: &mut Host) -> Result<Vec<Fields>> {
    let described = host.rpms()?.into_iter().map(|rpm| {
        fields! {
            "name" => rpm.name,
            "version" => rpm.version,
            "release" => rpm.release,
            "epoch" => rpm.epoch,
            "arch" => rpm.architecture,
            "source" => "rpm",
        }
    });
    Ok(described.collect())
}
