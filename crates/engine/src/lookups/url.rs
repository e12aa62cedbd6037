//! The `url` lookup.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use aplomb_pytext::split_lines;
use aplomb_template::limits::MAX_TEXT;
use aplomb_template::{Error, Result, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::Lookup;
use crate::convert::number;

pub const OPTIONS: &[&str] = &[
    "ca_path",
    "follow_redirects",
    "force",
    "force_basic_auth",
    "headers",
    "http_agent",
    "password",
    "split_lines",
    "timeout",
    "unredirected_headers",
    "use_netrc",
    "use_proxy",
    "username",
    "validate_certs",
];

/// Options that `ansible_lookup_url_NAME` and `ANSIBLE_LOOKUP_URL_NAME` also set, each with its NAME.
const AMBIENT: &[(&str, &str)] = &[
    ("ca_path", "ca_path"),
    ("ciphers", "ciphers"),
    ("follow_redirects", "follow_redirects"),
    ("force", "force"),
    ("force_basic_auth", "force_basic_auth"),
    ("http_agent", "agent"),
    ("timeout", "timeout"),
    ("unix_socket", "unix_socket"),
    ("unredirected_headers", "unredir_headers"),
    ("use_gssapi", "use_gssapi"),
    ("use_netrc", "use_netrc"),
];
const MAX_REDIRECTS: u32 = 10;

type Fallible<T> = std::result::Result<T, Box<dyn StdError>>;

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.vars.before_effect()?;
    let mut options = lookup.options.clone();
    for (option, name) in AMBIENT.iter().filter(|(option, _)| lookup.option(option).is_none()) {
        let name = format!("ansible_lookup_url_{name}");
        let exported = lookup.vars.run.options.environment.vars.get(&name.to_uppercase());
        if let Some(value) =
            lookup.vars.templar().variable(&name)?.or(exported.map(|text| text.as_str().into()))
        {
            super::check_option(option, OPTIONS)?;
            options.insert((*option).into(), value);
        }
    }
    let lookup = &Lookup { options: &options, ..*lookup };
    let mut found = Vec::new();
    for url in lookup.terms.iter().map(Value::to_string) {
        let text = download(&url, lookup)
            .map_err(|error| Error::invalid(format!("cannot fetch {}: {error}", without_login(&url))))?;
        match lookup.flag("split_lines", true)? {
            true => found.extend(split_lines(&text).map(Value::from)),
            false => found.push(text.into()),
        }
    }
    Ok(found)
}

fn without_login(url: &str) -> String {
    let login = url
        .parse::<Uri>()
        .ok()
        .and_then(|uri| Some(uri.authority()?.as_str().rsplit_once('@')?.0.to_owned()));
    login.map_or_else(|| url.to_owned(), |login| url.replacen(&format!("{login}@"), "", 1))
}

fn download(url: &str, lookup: &Lookup) -> Fallible<String> {
    let uri: Uri = url.parse()?;
    let agent = agent(&uri, lookup)?;
    let send = |login: Option<&String>| -> Fallible<_> {
        let mut request = agent.get(&uri);
        for (name, value) in lookup.option("headers").and_then(Value::as_dict).into_iter().flatten() {
            request = request.header(name.to_string(), value.to_string());
        }
        if lookup.flag("force", false)? {
            request = request.header("Cache-Control", "no-cache");
        }
        if let Some(login) = login {
            request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        Ok(request.call()?)
    };
    let login =
        lookup.text("username").map(|user| format!("{user}:{}", lookup.text("password").unwrap_or_default()));
    let unasked = match &login {
        Some(login) => lookup.flag("force_basic_auth", false)?.then(|| login.clone()),
        None => lookup.flag("use_netrc", true)?.then(|| netrc_login(&uri, lookup)).flatten(),
    };
    let mut response = send(unasked.as_ref())?;
    if response.status() == 401 && unasked.is_none() && login.is_some() {
        response = send(login.as_ref())?;
    }
    if !response.status().is_success() {
        return Err(format!("HTTP Error {}", response.status()).into());
    }
    let body = response.body_mut().with_config().limit(MAX_TEXT as u64).read_to_vec()?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}

fn agent(uri: &Uri, lookup: &Lookup) -> Fallible<Agent> {
    let seconds = lookup.option("timeout").map_or(Ok(10.0), |seconds| number(seconds, "timeout"))?;
    let patience = Some(Duration::try_from_secs_f64(seconds)?);
    let follows = match lookup.text("follow_redirects").unwrap_or_default().to_lowercase().as_str() {
        "" | "all" | "safe" | "urllib2" | "yes" | "true" => true,
        "none" | "no" | "false" => false,
        _ => return Err("`follow_redirects` must be all, none, safe or urllib2".into()),
    };
    // The client itself drops these two at every redirect, and can drop no other.
    let unredirected =
        lookup.option("unredirected_headers").map(crate::convert::as_items).unwrap_or_default();
    if unredirected
        .iter()
        .any(|name| !["authorization", "cookie"].contains(&&*name.to_string().to_lowercase()))
    {
        return Err("`unredirected_headers` supports only Authorization and Cookie".into());
    }
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(if follows { MAX_REDIRECTS } else { 0 })
        .user_agent(lookup.text("http_agent").unwrap_or_else(|| "ansible-httpget".into()))
        .timeout_connect(patience)
        .timeout_per_read(patience)
        .timeout_per_write(patience)
        .proxy(if lookup.flag("use_proxy", true)? { proxy(uri, lookup)? } else { None })
        .tls_config(tls(lookup)?);
    Ok(config.build().new_agent())
}

#[expect(deprecated, reason = "`ring` lacks post-quantum key exchange, but is far quicker to build")]
fn tls(lookup: &Lookup) -> Fallible<TlsConfig> {
    let roots = match lookup.text("ca_path").map(|path| lookup.vars.run.options.environment.absolute(&path)) {
        Some(path) if path.is_dir() => rustls_native_certs::load_certs_from_paths(None, Some(&path)),
        Some(path) => rustls_native_certs::load_certs_from_paths(Some(&path), None),
        None => rustls_native_certs::load_native_certs(),
    };
    if let Some(error) = roots.errors.first().filter(|_| lookup.option("ca_path").is_some()) {
        return Err(error.to_string().into());
    }
    let roots: Vec<_> = roots.certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::Specific(roots.into()))
        .disable_verification(!lookup.flag("validate_certs", true)?)
        .build())
}

fn proxy(uri: &Uri, lookup: &Lookup) -> Fallible<Option<Proxy>> {
    let variables = &lookup.vars.run.options.environment.vars;
    let get = |name: &str| {
        variables.get(name).or(variables.get(&name.to_uppercase())).filter(|text| !text.is_empty())
    };
    let host = uri.host().unwrap_or_default();
    let is_exempt = |name: &str| {
        let rest = host.strip_suffix(name.trim_start_matches('.')).filter(|_| !name.is_empty());
        name == "*"
            || uri.authority().is_some_and(|own| own == name)
            || rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    if get("no_proxy").is_some_and(|names| names.split(',').map(str::trim).any(is_exempt)) {
        return Ok(None);
    }
    Ok(get(&format!("{}_proxy", uri.scheme_str().unwrap_or("http")))
        .map(|address| Proxy::new(address))
        .transpose()?)
}

/// `user:password` for the host, from the user's `.netrc`.
fn netrc_login(uri: &Uri, lookup: &Lookup) -> Option<String> {
    let environment = &lookup.vars.run.options.environment;
    let path = environment.vars.get("NETRC").map_or_else(|| environment.home().join(".netrc"), Into::into);
    let text = std::fs::read_to_string(path).ok()?;
    let words: Vec<&str> =
        text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let entry = words.split(|word| *word == "machine").find(|entry| entry.first().copied() == uri.host())?;
    let field = |name: &str| entry[1..].chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
    Some(format!("{}:{}", field("login")?, field("password")?))
}
