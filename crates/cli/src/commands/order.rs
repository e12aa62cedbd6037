//! `aplomb order`.

use std::time::Duration;

use aplomb_api::{Action, Delivery, NewOrder, NewStop, OrderState, Patience, Rollout, Verdict};
use aplomb_client::escape;
use aplomb_pytext::parse_duration;
use aplomb_template::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::waves;
use crate::exit::{self, Outcome};
use crate::remote::{self, Remote};
use crate::view::Tone;
use crate::view::orders::{show_step, write_deliveries, write_listing, write_order};
use crate::view::tally::{self, DataFlags};

#[derive(Subcommand)]
pub enum Order {
    /// Have agents compare their hosts now
    Check(Giving),
    /// Have agents pull and apply now
    Reconcile(Giving),
    /// Have agents run a playbook that `agent.orderable` lists
    Run {
        #[command(flatten)]
        giving: Giving,
        /// As it is written there
        playbook: String,
    },
    /// List the latest orders and rollouts, and any stop
    List(DataFlags),
    /// Say how an order stands on each host
    Show {
        /// The order's id
        id: String,
        #[command(flatten)]
        watching: Watching,
    },
    /// Follow a rollout across agents to its end
    Follow {
        /// The rollout's id
        id: String,
        #[command(flatten)]
        output: DataFlags,
    },
    /// Halt a rollout across agents, and take its waves back
    Halt {
        /// The rollout's id
        id: String,
        #[command(flatten)]
        output: DataFlags,
    },
    /// Stop all orders, rollouts, pulls and repairs
    Stop {
        /// Shown to whoever meets the stop
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        extent: Extent,
    },
    /// Lift the stop
    Resume(Extent),
}

#[derive(Args)]
pub struct Giving {
    /// Names and wildcards of enrolled hosts, parted by commas, or `all`
    pattern: String,
    /// Giving the same order with the same id again does nothing more [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// A host that has not fetched it by then never gets it
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_duration)]
    expires: Duration,
    /// A host that has given no result by then ends unknown
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    deadline: Duration,
    #[command(flatten)]
    watching: Watching,
}

#[derive(Args)]
pub struct Watching {
    /// Wait until it has ended on every host
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    output: DataFlags,
}

#[derive(Args)]
pub struct Extent {
    /// For every tenant
    #[arg(long, alias = "organization")]
    organisation: bool,
}

impl Order {
    pub fn execute(self) -> Outcome {
        let remote = Remote::find()?;
        match self {
            Order::Check(giving) => giving.give(&remote, Action::Check {}),
            Order::Reconcile(giving) => giving.give(&remote, Action::Reconcile {}),
            Order::Run { giving, playbook } => giving.give(&remote, Action::Run { playbook }),
            Order::List(output) => list(&remote, output),
            Order::Show { id, watching } => watching.show(&remote, &id),
            Order::Follow { id, output } => waves::follow(&remote, &id, output),
            Order::Halt { id, output } => {
                remote.post::<()>(&format!("/rollouts/{}/halt", escape(&id)), &json!({}))?;
                waves::follow(&remote, &id, output)
            }
            Order::Stop { reason, extent } => {
                let stop = remote.0.post::<aplomb_api::Stop>(&extent.path(&remote), &NewStop { reason });
                let stop = stop.map_err(remote::fault)?;
                tally::print(|page| _ = page.line(Tone::Changed, stop.describe()));
                Ok(0)
            }
            Order::Resume(extent) => resume(&remote, &extent.path(&remote)),
        }
    }
}

impl Extent {
    fn path(&self, remote: &Remote) -> String {
        if self.organisation { "/api/v1/stop".to_owned() } else { remote.0.in_tenant("/stop") }
    }
}

fn resume(remote: &Remote, path: &str) -> Outcome {
    remote.0.delete::<()>(path).map_err(remote::fault)?;
    let others: Vec<aplomb_api::Stop> = remote.0.get(path).map_err(remote::fault)?;
    tally::print(|page| {
        page.line(Tone::Good, "The stop is lifted.");
        for stop in &others {
            page.line(Tone::Changed, format_args!("Another still stands: {}", stop.describe()));
        }
    });
    Ok(0)
}

fn list(remote: &Remote, output: DataFlags) -> Outcome {
    let stops: Vec<aplomb_api::Stop> = remote.get("/stop")?;
    let (rollouts, orders): (Vec<Rollout>, Vec<_>) = (remote.get("/rollouts")?, remote.get("/orders")?);
    output.print(
        |page| write_listing(page, &stops, &rollouts, &orders),
        || json!({"format": 1, "stops": stops, "rollouts": rollouts, "orders": orders}),
    );
    Ok(0)
}

impl Giving {
    fn give(self, remote: &Remote, action: Action) -> Outcome {
        let hosts = self.pattern.split(',').map(str::trim).filter(|term| !term.is_empty());
        let new = NewOrder {
            id: self.id.unwrap_or_else(remote::new_id),
            hosts: hosts.map(String::from).collect(),
            patience: Patience { fetch: self.expires.as_secs(), finish: self.deadline.as_secs() },
            action,
        };
        let order: aplomb_api::Order = remote.insist("/orders", &new.id, &new)?;
        if self.watching.wait {
            return self.watching.show(remote, &order.id);
        }
        self.watching.output.print(
            |page| {
                write_order(page, &order);
                page.line(
                    Tone::Faint,
                    format_args!("`aplomb order show {} --wait` gives the results.", order.id),
                );
            },
            || json!({"format": 1, "order": order}),
        );
        Ok(0)
    }
}

impl Watching {
    fn show(&self, remote: &Remote, id: &str) -> Outcome {
        let path = format!("/orders/{}", escape(id));
        let order = if self.wait { self.await_end(remote, &path)? } else { remote.get(&path)? };
        let hosts: Vec<Delivery> = remote.get(&format!("{path}/hosts"))?;
        self.output.print(
            |page| {
                write_deliveries(page, &hosts);
                write_order(page, &order);
            },
            || json!({"format": 1, "order": order, "hosts": hosts}),
        );
        Ok(exit::of_verdict(judge(&order.action, &hosts)))
    }

    fn await_end(&self, remote: &Remote, path: &str) -> Result<aplomb_api::Order> {
        let ended = remote.follow(path, |order: &aplomb_api::Order| {
            if !self.output.is_json() {
                show_step(Some(order));
            }
            order.ended.is_some()
        });
        show_step(None);
        ended
    }
}

/// A failure counts as drift does, and a check counts as what it found.
fn judge(action: &Action, hosts: &[Delivery]) -> Verdict {
    let of_host = |host: &Delivery| match host.state {
        OrderState::Done if *action == (Action::Check {}) => host.verdict.unwrap_or(Verdict::Unknown),
        OrderState::Done => Verdict::Agrees,
        OrderState::Failed | OrderState::Refused => Verdict::Drift,
        _ => Verdict::Unknown,
    };
    hosts.iter().map(of_host).max().unwrap_or(Verdict::Unknown)
}
