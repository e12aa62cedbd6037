//! `reboot`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_protocol::{Data, Outcome, Remark, fields};
use aplomb_pytext::shell;
use aplomb_template::{Error, Result, Value, dict};
use aplomb_transport::Target;

use super::connection::Knocking;
use super::{Args, Prepared, Wait, message_of, seconds};
use crate::Status;
use crate::execution::{Call, Execution, Manner, Reply};

pub const PARAMETERS: &[&str] = &[
    "boot_time_command",
    "connect_timeout",
    "msg",
    "post_reboot_delay",
    "pre_reboot_delay",
    "reboot_command",
    "reboot_timeout",
    "search_paths",
    "test_command",
];
const SEARCH_PATHS: [&str; 5] = ["/sbin", "/bin", "/usr/sbin", "/usr/bin", "/usr/local/sbin"];
const FIRST_PROGRAM: &str =
    r#"for path do [ -f "$path" ] && [ -x "$path" ] && exec printf %s "$path"; done; exit 1"#;
const PAUSE: Duration = Duration::from_secs(1);

pub struct Reboot {
    program: String,
    /// Shell text.
    arguments: String,
    search_paths: Vec<String>,
    boot_time_command: String,
    test_command: String,
    post_delay: Duration,
    knocking: Knocking,
}

pub fn reboot(execution: &Execution, args: &Args) -> Result<Prepared> {
    let text = |name, default: &str| {
        Ok::<_, Error>(args.text(execution, name)?.unwrap_or_else(|| default.to_owned()))
    };
    let time = |name| seconds(execution, args, name);
    let minutes = time("pre_reboot_delay")?.unwrap_or_default().as_secs() / 60;
    let standard =
        format!("shutdown -r -- {minutes} {}", shell::quote(&text("msg", "Reboot initiated by Ansible")?));
    let command = text("reboot_command", &standard)?;
    let (program, arguments) = command.trim().split_once(' ').unwrap_or((command.trim(), ""));
    let search_paths = args.get(execution, "search_paths")?;
    let timeout = time("reboot_timeout")?.unwrap_or(Duration::from_secs(600));
    let reboot = Reboot {
        program: program.to_owned(),
        arguments: arguments.to_owned(),
        search_paths: search_paths.map_or_else(
            || SEARCH_PATHS.map(str::to_owned).to_vec(),
            |paths| paths.as_items().iter().map(Value::to_string).collect(),
        ),
        boot_time_command: text("boot_time_command", "cat /proc/sys/kernel/random/boot_id")?,
        test_command: text("test_command", "whoami")?,
        post_delay: time("post_reboot_delay")?.unwrap_or_default(),
        knocking: Knocking::new(timeout, PAUSE, time("connect_timeout")?),
    };
    Ok(Wait::Reboot(reboot).into())
}

fn command(manner: &Rc<Manner>, line: &str) -> Call {
    Call::aside(manner, "raw", fields! { "_raw_params" => line, "executable" => &manner.access.shell })
}

fn printed(reply: &Reply) -> String {
    reply.fields.get("stdout").and_then(Value::as_str).unwrap_or_default().trim().to_owned()
}

fn failure(message: String, rebooted: bool, elapsed: Duration) -> Reply {
    Reply::failed(dict! { "msg" => message, "rebooted" => rebooted, "elapsed" => elapsed.as_secs() })
}

/// For a step before the reboot that did not succeed.
fn not_rebooted(reply: Reply, message: String) -> Reply {
    if reply.error.is_some() || reply.refused { reply } else { failure(message, false, Duration::ZERO) }
}

impl Reboot {
    pub(super) async fn run(self, execution: &mut Execution<'_>) -> Result<Reply> {
        let manner = execution.manner()?;
        if manner.access.route.target == Target::Local {
            let message = "Running reboot with a local connection would reboot the controller.";
            return Ok(failure(message.to_owned(), false, Duration::ZERO));
        }
        if manner.template.check {
            let changed = !execution.flow.pretends();
            let remarks = vec![Remark::Action("reboot".to_owned())];
            return Ok(Reply {
                changed,
                remarks,
                ..Reply::ok(dict! { "elapsed" => 0, "rebooted" => changed })
            });
        }
        let booted = execution.send_one(command(&manner, &self.boot_time_command)).await;
        if booted.has_failed() {
            let message = format!("Cannot tell when the host booted: {}", message_of(&booted));
            return Ok(not_rebooted(booted, message));
        }
        let (run, route) = (execution.flow.run, &manner.access.route);
        if let Err(why) = run.extend_deadline(route, self.post_delay + self.knocking.timeout).await {
            let message = format!("Cannot extend the deadline of the host's dead-man switch: {why}");
            return Ok(failure(message, false, Duration::ZERO));
        }
        let reply = self.restart(execution, &manner, &printed(&booted)).await;
        // A host that cannot be told keeps the longer deadline.
        run.extend_deadline(route, Duration::ZERO).await.ok();
        Ok(reply)
    }

    async fn restart(self, execution: &mut Execution<'_>, manner: &Rc<Manner>, booted: &str) -> Reply {
        let start = Instant::now();
        if let Err(reply) = self.go_down(execution, manner).await {
            return *reply;
        }
        tokio::time::sleep(self.post_delay).await;
        match self.come_back(execution, manner, booted).await {
            Ok(()) => Reply {
                changed: true,
                ..Reply::ok(dict! { "rebooted" => true, "elapsed" => start.elapsed().as_secs() })
            },
            Err(message) => failure(message, true, start.elapsed()),
        }
    }

    async fn go_down(
        &self,
        execution: &mut Execution<'_>,
        manner: &Rc<Manner>,
    ) -> std::result::Result<(), Box<Reply>> {
        let mut program = self.program.clone();
        if !program.starts_with('/') {
            let paths = self
                .search_paths
                .iter()
                .map(|folder| shell::quote(&format!("{folder}/{program}")).to_string());
            let search = format!("set -- {}; {FIRST_PROGRAM}", paths.collect::<Vec<_>>().join(" "));
            let found = execution.send_one(command(manner, &search)).await;
            if found.has_failed() {
                let folders = self.search_paths.join(", ");
                let message = format!("Unable to find command \"{program}\" in search paths: {folders}");
                return Err(not_rebooted(found, message).into());
            }
            program = shell::quote(&printed(&found)).to_string();
        }
        let mut call = command(manner, &format!("{program} {}", self.arguments));
        call.author = execution.sign(&call);
        let reply = execution.send_one(call).await;
        // The shutdown may end the connection or the command before it can answer.
        let was_cut_short = reply.fields.get("rc").is_none_or(|rc| rc.to_string().starts_with('-'));
        if reply.refused || reply.status == Status::Failed && !was_cut_short {
            let message = format!("Reboot command failed. Error was: '{}'", message_of(&reply));
            return Err(not_rebooted(reply, message).into());
        }
        Ok(())
    }

    async fn come_back(
        mut self,
        execution: &Execution<'_>,
        manner: &Rc<Manner>,
        booted: &str,
    ) -> std::result::Result<(), String> {
        let (run, timeout) = (execution.flow.run, self.knocking.timeout.as_secs());
        let late = |what: &'static str| {
            move |why| format!("Timed out waiting for {what} (timeout={timeout}): {why}")
        };
        let is_new = |outcome: &Outcome| {
            let said = outcome.fields.get("stdout").and_then(Data::as_str).unwrap_or_default().trim();
            !said.is_empty() && said != booted
        };
        let boot_time = command(manner, &self.boot_time_command).request;
        self.knocking.until(run, manner, boot_time, is_new).await.map_err(late("last boot time check"))?;
        self.knocking.answer_limit = None;
        let test = command(manner, &self.test_command).request;
        self.knocking.until(run, manner, test, |_| true).await.map_err(late("post-reboot test command"))
    }
}
