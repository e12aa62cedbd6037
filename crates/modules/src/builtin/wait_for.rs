mod sockets;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_protocol::{Data, Fields, Outcome, Payload, Status, fields};
use aplomb_pytext::{Flags, Regex};

use self::sockets::TcpState;
use crate::change::Effect;
use crate::files::describe_path;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct WaitFor;

choices! {
    pub enum Goal {
        Absent = "absent", Drained = "drained", Present = "present", Started = "started", Stopped = "stopped",
    }
}

params! {
    pub struct Args {
        /// The name or address that `port` is on.
        host: String = "127.0.0.1",
        /// The TCP port to wait for.
        port: Option<u32>,
        /// The file to wait for.
        path: Option<PathBuf>,
        /// `started` and `present` wait until the port answers or the file exists, `stopped` and `absent` until it
        /// does not, and `drained` until the port has no connections.
        state: Goal = "started",
        /// Also wait until the file, or what the port sends, matches this multiline regular expression.
        search_regex: Option<String>,
        /// Seconds until the task fails, `delay` included. With no port and no path, it only sleeps this long.
        timeout: i64 = "300",
        /// Seconds to wait before the first look.
        delay: u32 = "0",
        /// Seconds between looks.
        sleep: u32 = "1",
        /// Seconds that one attempt to connect may take.
        connect_timeout: u32 = "5",
        /// For `drained`, the connections that count.
        active_connection_states: Vec<TcpState> = "ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT",
        /// For `drained`, the peers whose connections do not count.
        exclude_hosts: Option<Vec<String>>,
        /// What to say on a timeout.
        msg: Option<String>,
    }
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    Time,
    File(&'a Path),
    Port(u16),
}

pub enum Waited {
    /// Check mode does not look.
    Skipped,
    /// With the groups that `search_regex` found.
    Met { elapsed: u64, groups: Fields },
    /// Drift looks only once.
    NotYet,
}

impl Args {
    fn subject(&self) -> Result<Subject<'_>> {
        let refuse = |message: String| Err(Failure::new(message).with("elapsed", 0));
        let path = self.path.as_deref().filter(|path| !path.as_os_str().is_empty());
        match (path, self.port.filter(|port| *port > 0), self.state) {
            (Some(_), Some(_), _) => {
                refuse("port and path parameter can not both be passed to wait_for".into())
            }
            (Some(_), _, state @ (Goal::Stopped | Goal::Drained)) | (None, None, state @ Goal::Drained) => {
                refuse(format!(
                    "state={state} should only be used for checking a port in the wait_for module"
                ))
            }
            _ if self.exclude_hosts.is_some() && self.state != Goal::Drained => {
                refuse("exclude_hosts should only be with state=drained".into())
            }
            (Some(path), ..) => Ok(Subject::File(path)),
            (_, Some(port), _) => {
                port.try_into().map(Subject::Port).or_else(|_| refuse(format!("{port} is not a port")))
            }
            _ => Ok(Subject::Time),
        }
    }

    fn wants_absence(&self) -> bool {
        matches!(self.state, Goal::Absent | Goal::Stopped)
    }

    /// What it waits for, in the words of Ansible's message.
    fn awaited(&self) -> String {
        let place = match &self.path {
            Some(path) => path.display().to_string(),
            None => format!("{}:{}", self.host, self.port.unwrap_or_default()),
        };
        match (self.state, &self.search_regex, self.path.is_some()) {
            (Goal::Drained, ..) => format!("{place} to drain"),
            (_, _, true) if self.wants_absence() => format!("{place} to be absent."),
            (_, _, false) if self.wants_absence() => format!("{place} to stop."),
            (_, Some(pattern), _) => format!("search string {pattern} in {place}"),
            (_, None, true) => format!("file {place}"),
            (_, None, false) => place,
        }
    }
}

impl Module for WaitFor {
    const NAME: &'static str = "wait_for";
    const SUMMARY: &'static str = "Waits for a port, a file, some text in either, or a length of time.";
    const PART: Part =
        Part { drift: "It looks once, and is unknown if it would have to wait.", ..Part::READS };

    type Args = Args;
    type State = Waited;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Waited> {
        let subject = args.subject()?;
        let pattern =
            args.search_regex.as_deref().map(|text| Regex::new(text, Flags::MULTILINE)).transpose()?;
        let start = Instant::now();
        if host.pretending {
            let found = look(args, subject, pattern.as_ref(), start + seconds(args.connect_timeout), host)?;
            return Ok(found.map_or(Waited::NotYet, |groups| Waited::Met { elapsed: 0, groups }));
        }
        if host.checking {
            return Ok(Waited::Skipped);
        }
        let timeout = seconds(args.timeout.clamp(0, u32::MAX.into()) as u32);
        host.pause(
            seconds(args.delay) + if matches!(subject, Subject::Time) { timeout } else { Duration::ZERO },
        )?;
        loop {
            let found = look(args, subject, pattern.as_ref(), start + timeout, host)?;
            let elapsed = start.elapsed().as_secs();
            if let Some(groups) = found {
                return Ok(Waited::Met { elapsed, groups });
            }
            let Some(left) = timeout.checked_sub(start.elapsed()) else {
                let standard = || format!("Timeout when waiting for {}", args.awaited());
                return Err(Failure::new(args.msg.clone().unwrap_or_else(standard)).with("elapsed", elapsed));
            };
            host.pause(left.min(seconds(args.sleep)).max(Duration::from_millis(10)))?;
        }
    }

    fn plan(args: &Args, waited: &Waited) -> Result<Plan> {
        let Waited::Met { elapsed, groups } = waited else {
            return Ok(Plan::saying("remote module (wait_for) does not support check mode"));
        };
        let mut result = fields! {
            "state" => args.state.to_string(),
            "port" => args.port,
            "search_regex" => args.search_regex.clone(),
            "match_groups" => Data::List(Vec::new()),
            "match_groupdict" => Fields::new(),
            "path" => args.path.as_deref(),
            "elapsed" => *elapsed,
        };
        result.extend(groups.clone());
        Ok(Plan::returning(result))
    }

    fn claim(args: &Args, waited: &Waited, claims: &mut Claims) {
        if matches!(waited, Waited::NotYet) {
            claims.not_compared(format!("a run would wait for {}", args.awaited().trim_end_matches('.')));
        }
    }

    fn report(_: &Args, waited: &Waited, _: &[Effect], host: &mut Host, outcome: &mut Outcome) -> Result<()> {
        match waited {
            Waited::Met { .. } => describe_path(&mut outcome.fields, host),
            _ => outcome.status = Status::Skipped,
        }
        Ok(())
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// `None` while the wait is not over.
fn look(
    args: &Args,
    subject: Subject,
    pattern: Option<&Regex>,
    deadline: Instant,
    host: &mut Host,
) -> Result<Option<Fields>> {
    let is_met = match (subject, pattern.filter(|_| !args.wants_absence())) {
        (Subject::Time, _) => true,
        (Subject::File(path), Some(pattern)) => {
            return match host.read(path) {
                Ok(bytes) => groups_in(&String::from_utf8_lossy(&bytes), pattern),
                Err(error) if error.cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
                Err(error) => Err(error.into()),
            };
        }
        (Subject::File(path), None) => host.stat(path)?.is_some() != args.wants_absence(),
        (Subject::Port(port), _) if args.state == Goal::Drained => {
            let excluded = args.exclude_hosts.as_deref().unwrap_or_default();
            !sockets::has_connections(&args.host, port, &args.active_connection_states, excluded, host)?
        }
        (Subject::Port(port), pattern) => {
            match (
                sockets::connect(&args.host, port, seconds(args.connect_timeout), deadline, host)?,
                pattern,
            ) {
                (Some(stream), Some(pattern)) => sockets::hears(stream, pattern, deadline, host)?,
                (stream, _) => stream.is_some() != args.wants_absence(),
            }
        }
    };
    Ok(is_met.then(Fields::new))
}

fn groups_in(text: &str, pattern: &Regex) -> Result<Option<Fields>> {
    Ok(pattern.search(text)?.map(|found| {
        let named: Fields = pattern
            .group_names()
            .into_iter()
            .map(|name| (name.to_owned(), found.named(name).into()))
            .collect();
        fields! { "match_groups" => found.groups().collect::<Vec<_>>(), "match_groupdict" => named }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::arguments;

    #[test]
    fn what_is_awaited() {
        let cases = [
            ("port=23", "127.0.0.1:23"),
            ("port=22 search_regex=z", "search string z in 127.0.0.1:22"),
            ("port=22 state=stopped", "127.0.0.1:22 to stop."),
            ("port=22 host=0.0.0.0 state=drained", "0.0.0.0:22 to drain"),
            ("path=/a", "file /a"),
            ("path=/a state=absent", "/a to be absent."),
            ("path=/a port=1", "port and path parameter can not both be passed to wait_for"),
            ("port=1 exclude_hosts=a", "exclude_hosts should only be with state=drained"),
            ("port=65536", "65536 is not a port"),
        ];
        for (words, expected) in cases {
            let args: Args = arguments(words);
            assert_eq!(args.subject().map_or_else(|failure| failure.message, |_| args.awaited()), expected);
        }
    }
}
