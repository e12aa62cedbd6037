//! The `url` lookup.

use std::time::Duration;

use aplomb_modules::http::{Follow, Login, Request, masked};
use aplomb_pytext::split_lines;
use aplomb_template::{Error, Result, Value};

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
        let text = download(&url, lookup)?;
        match lookup.flag("split_lines", true)? {
            true => found.extend(split_lines(&text).map(Value::from)),
            false => found.push(text.into()),
        }
    }
    Ok(found)
}

fn download(url: &str, lookup: &Lookup) -> Result<String> {
    let response = request(url, lookup)?.send();
    if !response.is_success() {
        return Err(Error::invalid(format!("cannot fetch {}: {}", masked(url), response.message)));
    }
    Ok(String::from_utf8_lossy(&response.body).into_owned())
}

fn request(url: &str, lookup: &Lookup) -> Result<Request> {
    let environment = &lookup.vars.run.options.environment;
    let seconds = lookup.option("timeout").map_or(Ok(10.0), |seconds| number(seconds, "timeout"))?;
    let unredirected = lookup.option("unredirected_headers").map(Value::as_items).unwrap_or_default();
    let login = |user| Login { user, password: lookup.text("password").unwrap_or_default() };
    let mut request = Request {
        login: lookup.text("username").map(login),
        offers_login: lookup.flag("force_basic_auth", false)?,
        use_netrc: lookup.flag("use_netrc", true)?,
        use_proxy: lookup.flag("use_proxy", true)?,
        follow: match lookup.text("follow_redirects").unwrap_or_default().to_lowercase().as_str() {
            "" | "all" | "safe" | "urllib2" | "yes" | "true" => Follow::All,
            "none" | "no" | "false" => Follow::None,
            _ => return Err(Error::invalid("`follow_redirects` must be all, none, safe or urllib2")),
        },
        unredirected: unredirected.iter().map(Value::to_string).collect(),
        timeout: Duration::try_from_secs_f64(seconds)
            .map_err(|error| Error::invalid(format!("`timeout`: {error}")))?,
        variables: environment.vars.clone().into_iter().collect(),
        ..Request::get(url)
    };
    request.tls.accepts_any = !lookup.flag("validate_certs", true)?;
    request.tls.authorities = lookup.text("ca_path").map(|path| environment.absolute(&path));
    if let Some(agent) = lookup.text("http_agent") {
        request.set_header("user-agent", &agent);
    }
    if lookup.flag("force", false)? {
        request.set_header("cache-control", "no-cache");
    }
    for (name, value) in lookup.option("headers").and_then(Value::as_dict).into_iter().flatten() {
        request.set_header(&name.to_string(), &value.to_string());
    }
    Ok(request)
}
