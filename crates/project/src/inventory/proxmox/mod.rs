//! The file of the `community.proxmox.proxmox` inventory plugin.

mod facts;
mod hosts;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aplomb_proxmox::{Api, Login, Rights, Server};
use aplomb_template::{Dict, Error, Result};

use super::options::Options;
use super::{Inventory, constructed, plugins};
use crate::{Environment, Loader};

pub(super) const NAMES: [&str; 2] = ["community.proxmox.proxmox", "community.general.proxmox"];

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "plugin", "url", "user", "password", "token_id", "token_secret", "validate_certs", "api_timeout",
    "facts_concurrency", "want_facts", "want_post_filter_facts", "want_proxmox_nodes_ansible_host",
    "qemu_extended_statuses", "exclude_nodes", "exclude_vms", "group_prefix", "facts_prefix", "filters",
    "hostname", "lxc_hostname", "qemu_hostname",
    // These do nothing without `cache`.
    "cache_connection", "cache_plugin", "cache_prefix", "cache_timeout",
];
const NATIVE_WHEN_OFF: [&str; 2] = ["cache", "use_extra_vars"];

/// The server and the login that an inventory file names.
pub fn server_in(file: &Path, loader: &Loader, environment: &Environment) -> Result<Server> {
    let document = loader.data(file)?;
    let options = document.value.as_dict().map(|written| Options { written, loader, environment });
    match options.filter(|options| NAMES.contains(&options.text("plugin", "").as_str())) {
        Some(options) => server(&options),
        None => Err(Error::invalid(format!("{} is no file of `{}`", file.display(), NAMES[0]))),
    }
}

fn server(options: &Options) -> Result<Server> {
    let option = |key: &str| match options.get(key).is_none() {
        true => {
            Ok(options.environment.vars.get(&Login::variable_of(key)).filter(|it| !it.is_empty()).cloned())
        }
        false => options.rendered(key, &Dict::default()),
    };
    let url = match option("url")? {
        None if !options.get("url").is_none() => return Err(options.fault("url", "is empty")),
        url => url.unwrap_or_else(|| "http://localhost:8006".to_owned()),
    };
    let usual = Server::new(url, Login::of_options(option)?);
    Ok(Server {
        validate_certs: options.flag("validate_certs", true)?,
        timeout: Duration::from_secs(options.count("api_timeout")?.unwrap_or(5).into()),
        jobs: options.count("facts_concurrency")?.map_or(usual.jobs, |count| count as usize),
        ..usual
    })
}

pub(super) fn read(
    options: Options,
    file: &Path,
    source: &Arc<Dict>,
    inventory: &mut Inventory,
) -> Result<()> {
    let Options { loader, environment, .. } = options;
    let server = server(&options)?;
    let api = Api::open(&server, &environment.vars, loader.masker());
    let Some(lacked) = lacked_option(&options)? else {
        let api = api?;
        let (rights, cluster) = api.both(|| Rights::ask(&api), || hosts::Cluster::ask(&api, &options));
        let cluster = cluster?;
        warn_of_hidden_guests(rights, &options);
        return hosts::add(&api, &cluster, options, source, inventory);
    };
    warn_of_hidden_guests(api.and_then(|api| Rights::ask(&api)), &options);
    let read = plugins::read(loader, &options.text("plugin", ""), file, source, inventory);
    read.map_err(|error| {
        error.context(format_args!("`{lacked}` is no native option")).at(options.place(&lacked))
    })
}

fn lacked_option(options: &Options) -> Result<Option<String>> {
    for key in options.written.keys().map(ToString::to_string) {
        let is_known = KEYS.contains(&&*key) || constructed::KEYS.contains(&&*key);
        if !is_known && (!NATIVE_WHEN_OFF.contains(&&*key) || options.flag(&key, false)?) {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

fn warn_of_hidden_guests(rights: Result<Rights>, options: &Options) {
    let warning = match rights.map(|rights| rights.blind_spot()) {
        Ok(None) => return,
        Ok(Some(why)) => {
            Error::invalid(format!("the login cannot see them all, since {why}")).with_hint(Rights::GRANT)
        }
        Err(error) => error,
    };
    options.loader.warn(warning.context("this inventory may lack guests").at(options.place("plugin")));
}
