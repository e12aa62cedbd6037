//! Mounted file systems. Measuring one can hang for ever, so threads do it, and are left behind if they do.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use aplomb_protocol::{Data, Fields, fields};

use super::devices::Links;
use super::{Folder, Survey};
use crate::{Failure, Host, Result};

/// How often the wait looks at the task's own timeout.
const TICK: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
struct Mount {
    device: String,
    path: String,
    kind: String,
    options: String,
}

impl Mount {
    /// Whether it depends on a server or a program that may be gone.
    fn may_hang(&self) -> bool {
        !self.device.starts_with("/dev/") || self.kind.starts_with("fuse")
    }

    fn describe(&self, usage: Option<Fields>, uuid: Option<&String>) -> Data {
        let mut mount = fields! {
            "mount" => &self.path,
            "device" => &self.device,
            "fstype" => &self.kind,
            "options" => &self.options,
            // The kernel gives 0 for both.
            "dump" => 0,
            "passno" => 0,
            "uuid" => uuid.map_or("N/A", String::as_str),
        };
        mount.extend(
            usage.unwrap_or_else(|| fields! { "note" => "Could not get extra information due to timeout" }),
        );
        mount.into()
    }
}

pub fn facts(survey: &mut Survey, links: &Links) -> Result<Fields> {
    let mounts = list(&survey.root);
    let usages = measure_all(&mounts, usage, survey.question.timeout, survey.host)?;
    let mut described = Vec::new();
    for (mount, usage) in mounts.iter().zip(usages) {
        if usage.is_none() {
            survey.warnings.push(format!("The mount {} gave no answer within gather_timeout.", mount.path));
        }
        let uuid = kernel_name(&survey.root, &mount.device).and_then(|device| links.uuid(&device));
        described.push(mount.describe(usage, uuid));
    }
    Ok(fields! { "mounts" => described })
}

/// `/dev/mapper/vg-root` is a link to `dm-0`.
fn kernel_name(root: &Folder, device: &str) -> Option<String> {
    let name = device.strip_prefix("/dev/")?;
    Some(root.link_name(device).unwrap_or_else(|| name.to_owned()))
}

/// Those of a device or a server.
fn list(root: &Folder) -> Vec<Mount> {
    let details = root.text("/proc/self/mountinfo").unwrap_or_default();
    let bound: HashSet<_> = (details.lines().map(|line| line.split(' ').skip(3)))
        .filter_map(|mut words| words.next().filter(|shown_part| *shown_part != "/").and(words.next()))
        .collect();
    let parse = |line: &str| {
        let [device, path, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_real = (device.starts_with(['/', '\\']) || device.contains(":/")) && kind != "none";
        is_real.then(|| Mount {
            device: unescape(device),
            path: unescape(path),
            kind: kind.to_owned(),
            options: unescape(options) + if bound.contains(path) { ",bind" } else { "" },
        })
    };
    root.text("/proc/self/mounts").unwrap_or_default().lines().filter_map(parse).collect()
}

/// The kernel writes a space as `\040`.
pub fn unescape(word: &str) -> String {
    let mut pieces = word.split('\\');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.get(..3).and_then(|code| u8::from_str_radix(code, 8).ok()) {
        Some(code) => format!("{text}{}{}", char::from(code), &piece[3..]),
        None => format!("{text}\\{piece}"),
    })
}

fn usage(path: &str) -> Fields {
    let Ok(found) = rustix::fs::statvfs(path) else { return Fields::new() };
    fields! {
        "size_total" => found.f_frsize.saturating_mul(found.f_blocks),
        "size_available" => found.f_frsize.saturating_mul(found.f_bavail),
        "block_size" => found.f_bsize,
        "block_total" => found.f_blocks,
        "block_available" => found.f_bavail,
        "block_used" => found.f_blocks.saturating_sub(found.f_bavail),
        "inode_total" => found.f_files,
        "inode_available" => found.f_favail,
        "inode_used" => found.f_files.saturating_sub(found.f_favail),
    }
}

/// `None` for each mount that gives no answer in time. One that may hang has a thread to itself.
fn measure_all(
    mounts: &[Mount],
    measure: fn(&str) -> Fields,
    limit: Duration,
    host: &mut Host,
) -> Result<Vec<Option<Fields>>> {
    let (sender, receiver) = mpsc::channel();
    let job = |(place, mount): (usize, &Mount)| (place, mount.path.clone());
    let local = mounts.iter().enumerate().filter(|(_, mount)| !mount.may_hang()).map(job).collect();
    let remote =
        mounts.iter().enumerate().filter(|(_, mount)| mount.may_hang()).map(|mount| vec![job(mount)]);
    for jobs in remote.chain([local]) {
        let sender = sender.clone();
        let work = move || jobs.into_iter().all(|(place, path)| sender.send((place, measure(&path))).is_ok());
        (std::thread::Builder::new().stack_size(64 << 10).spawn(work))
            .map_err(|error| Failure::new(format!("Cannot measure the mounts: {error}")))?;
    }
    drop(sender);

    let mut usages = vec![None; mounts.len()];
    let start = Instant::now();
    loop {
        match receiver.recv_timeout(limit.saturating_sub(start.elapsed()).min(TICK)) {
            Ok((place, usage)) => usages[place] = Some(usage),
            Err(RecvTimeoutError::Timeout) if start.elapsed() < limit => {
                host.progress().map_err(|_| host.timed_out())?
            }
            Err(_) => return Ok(usages),
        }
    }
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::Request;

    use super::*;
    use crate::facts::folder::tree;
    use crate::host::testing::with_host;

    fn mounts() -> Vec<Mount> {
        let table = "proc /proc proc rw 0 0\nserver:/x /dead nfs4 rw 0 0\n//server/y /a\\040b cifs ro 0 0\n\
                     /dev/sda1 / ext4 rw 0 0\n/dev/sda1 /srv ext4 rw 0 0\n/dev/x /none none rw 0 0\n";
        let details = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 8:1 /data /srv rw - ext4 /dev/sda1 rw\n";
        list(&tree(&[("/proc/self/mounts", table), ("/proc/self/mountinfo", details)]).0)
    }

    #[test]
    fn lists_devices_and_servers() {
        let found: Vec<_> =
            mounts().iter().map(|mount| format!("{} {}", mount.path, mount.options)).collect();
        assert_eq!(found, ["/dead rw", "/a b ro", "/ rw", "/srv rw,bind"]);
    }

    fn hang_on_dead(path: &str) -> Fields {
        if path == "/dead" {
            std::thread::sleep(Duration::MAX);
        }
        fields! { "path" => path }
    }

    #[test]
    fn a_dead_mount_holds_up_no_other() {
        let limit = Duration::from_secs(2);
        let (usages, _) =
            with_host(&Request::default(), |host| measure_all(&mounts(), hang_on_dead, limit, host));
        let expected =
            [None, Some("/a b"), Some("/"), Some("/srv")].map(|path| Some(fields! { "path" => path? }));
        assert_eq!(usages.unwrap(), expected);
    }

    #[test]
    fn the_tasks_timeout_ends_the_wait() {
        let request = Request { timeout: Some(1), ..Request::default() };
        let (usages, _) =
            with_host(&request, |host| measure_all(&mounts(), hang_on_dead, Duration::MAX, host));
        assert!(usages.unwrap_err().fields.contains_key("timedout"));
    }
}
