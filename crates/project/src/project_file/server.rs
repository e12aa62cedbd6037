//! The `server` section. Where the server is never comes from a repository.

use std::time::Duration;

use aplomb_template::{Origin, Result, Value};

use super::section::Section;

#[derive(Clone, Copy, Debug, Default)]
pub struct ServerRules {
    /// Reports carry the content of files that differ.
    pub content: bool,
    /// With no report for this long, a host, a stack or the project is silent.
    pub expect: Option<Duration>,
}

pub fn read((value, origin): (&Value, Option<&Origin>)) -> Result<ServerRules> {
    let server = Section::new(value, "`server`", origin, &["content", "expect"])?;
    let expect = server.duration("expect")?;
    if expect.is_some_and(|time| !(1..=366 * 86_400).contains(&time.as_secs())) {
        return Err(server.fault("expect", "must be from 1s to 366d"));
    }
    Ok(ServerRules { content: server.flag("content")?.unwrap_or_default(), expect })
}
