//! `pause`.

use std::time::{Duration, Instant};

use aplomb_template::{Error, Result, Text, dict};

use super::{Args, Prepared};
use crate::execution::{Execution, Reply};
use crate::run::Run;

pub struct Pause {
    time: Option<Duration>,
    unit: (&'static str, f64),
    prompt: Option<String>,
    echo: bool,
}

pub fn pause(execution: &Execution, args: &Args) -> Result<Prepared> {
    if execution.flow.pretends() {
        return Ok(Prepared::Ready(Reply::skipped(dict! {})));
    }
    let amount = |name: &str| execution.number(args.written(name), name);
    let (seconds, minutes) = (amount("seconds")?, amount("minutes")?);
    if seconds.is_some() && minutes.is_some() {
        return Err(Error::invalid("parameters are mutually exclusive: minutes|seconds"));
    }
    Ok(Prepared::Pause(Pause {
        time: seconds
            .or(minutes.map(|minutes| minutes.trunc() * 60.0))
            .map(|time| Duration::from_secs(time.max(1.0) as u64)),
        unit: if seconds.is_some() { ("seconds", 1.0) } else { ("minutes", 60.0) },
        prompt: args.text(execution, "prompt")?,
        echo: args.flag(execution, "echo")?.unwrap_or(true),
    }))
}

impl Pause {
    pub async fn wait(self, run: &Run) -> Reply {
        let now = || jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
        let (start, clock) = (now(), Instant::now());
        let answer = match self.time {
            Some(time) => {
                tokio::time::sleep(time).await;
                Ok(Text::from(""))
            }
            None => self.ask(run).await,
        };
        run.note_write();
        let elapsed = clock.elapsed();
        let (unit, seconds) = self.unit;
        let length = (elapsed.as_secs_f64() / seconds * 100.0).round() / 100.0;
        answer.map_or_else(Reply::of_error, |answer| {
            Reply::ok(dict! {
                "rc" => 0, "stderr" => "", "stdout" => format!("Paused for {length:?} {unit}"),
                "start" => start, "stop" => now(), "delta" => elapsed.as_secs(),
                "echo" => self.echo, "user_input" => answer,
            })
        })
    }

    async fn ask(&self, run: &Run) -> Result<Text> {
        let question =
            format!("{}: ", self.prompt.as_deref().unwrap_or("Press Enter to continue, Ctrl+C to stop"));
        let Some(answer) = run.ask(&question, self.echo).await? else {
            run.warn(Error::invalid("`pause` does not wait for an answer, since there is no terminal"));
            return Ok("".into());
        };
        Ok(if self.echo { answer.into() } else { run.secret(answer) })
    }
}
