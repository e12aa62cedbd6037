//! What is being done to the fleet, and the means to stop it.

use std::cmp::Reverse;

use aplomb_api::{Order, Permission, PushStanding, PushState, Rollout, word_of};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::parts::{Tone, ago, badge, counted, empty, prose, short, title};
use crate::{Owned, links, orders};

const ENDED_ROLLOUTS: usize = 20;
const ORDERS: usize = 50;

#[derive(Default)]
pub struct Activity {
    pub pushed: Vec<PushStanding>,
    pub gated: Vec<Owned<Rollout>>,
    pub orders: Vec<Owned<Order>>,
}

struct Card {
    is_open: bool,
    began: Timestamp,
    markup: Markup,
}

/// For the states of rollouts and of waves, of both kinds.
fn tone(word: &str) -> Tone {
    match word {
        "landed" | "passed" => Tone::Good,
        "waiting" | "pending" => Tone::Idle,
        "restored" | "undone" | "undoing" | "taking-back" | "unknown" => Tone::Warn,
        "not-restored" => Tone::Bad,
        _ => Tone::Busy,
    }
}

pub fn rollouts(frame: &Frame, activity: &Activity) -> String {
    let pushed = activity.pushed.iter().map(|one| of_push(frame, one));
    let mut cards = Vec::from_iter(
        pushed.chain(activity.gated.iter().map(|(tenant, one)| of_agents(frame, tenant, one))),
    );
    cards.sort_by_key(|card| Reverse((card.is_open, card.began)));
    cards.truncate(cards.partition_point(|card| card.is_open) + ENDED_ROLLOUTS);
    let mut given = Vec::from_iter(activity.orders.iter().filter(|(_, order)| order.rollout.is_none()));
    given.sort_by_key(|(_, order)| Reverse((order.ended.is_none(), order.created)));
    given.truncate(ORDERS);
    let content = html! {
        (title("Rollouts", "Changes that go out wave by wave, and orders to agents.", stop(frame)))
        div #rollouts .stack data-live {
            @if cards.is_empty() {
                (empty("No rollout lately", "A rollout applies in waves, and takes a bad change back.", "aplomb rollout"))
            }
            @for card in cards { (card.markup) }
        }
        section.card {
            header { h2 { "Orders" } (order_form(frame)) }
            div #orders data-live {
                @if given.is_empty() { p.faint { (prose("None yet. Enrolled agents take them at once: `aplomb order check all`.")) } }
                @else { (orders::list(frame, &given)) }
            }
        }
    };
    frame.page(Section::Rollouts, "Rollouts", content)
}

fn stop(frame: &Frame) -> Markup {
    let may = |tenant: &Option<&str>| (frame.may)(Permission::Order, tenant.unwrap_or(""));
    let only = match frame.shown() {
        [tenant] => Some(Some(tenant.as_str())),
        _ => None,
    };
    let widest = [frame.tenant.is_none().then_some(None), only].into_iter().flatten().find(may);
    html! {
        @if let Some(tenant) = widest {
            form.row method="post" action=(links::within(tenant, "/stop")) {
                input.grow name="reason" required aria-label="Reason for the stop" placeholder="Reason for the stop";
                button.danger { "Stop " @if tenant.is_some() { "this tenant’s" } @else { "all" } " agents" }
            }
        } @else if frame.tenant.is_none() && frame.tenants.iter().any(|tenant| may(&Some(tenant))) {
            p { "Choose a tenant to order or stop its agents." }
        }
    }
}

fn order_form(frame: &Frame) -> Markup {
    html! {
        @if let [tenant] = frame.shown() && (frame.may)(Permission::Order, tenant) {
            form.row method="post" action=(links::within(Some(tenant), "/orders")) {
                input.grow name="hosts" required aria-label="Hosts" placeholder="web-*, db-1 or all";
                (orders::buttons())
            }
        }
    }
}

fn heading(frame: &Frame, tenant: &str, project: &str, revision: Option<&str>, state: &str) -> Markup {
    html! {
        h2.row {
            span { (frame.owner(tenant)) (project) }
            @if let Some(revision) = revision { span.faint { (short(revision)) } }
            (badge(tone(state), state))
        }
    }
}

fn wave(at: usize, state: &str, size: usize, hosts: &[String], link: Option<String>) -> Markup {
    let named = &hosts[..hosts.len().min(3)];
    html! {
        li.(tone(state)) {
            div.row { a.plain href=[link] { b { "Wave " (at + 1) } } span.faint { (counted(size, "host")) } (badge(tone(state), state)) }
            small.faint { (named.join(", ")) @if size > named.len() { ", …" } }
        }
    }
}

fn of_push(
    frame: &Frame,
    PushStanding { tenant, project, by, revision, heard, rollout }: &PushStanding,
) -> Card {
    let markup = html! {
        section.card {
            header {
                (heading(frame, tenant, project, revision.as_deref(), &word_of(rollout.state)))
                p.faint { "Pushed by " (by) ", " (ago(rollout.started, frame.now)) }
            }
            ol.waves { @for (at, one) in rollout.waves.iter().enumerate() { (wave(at, &one.phase, one.size, &one.hosts, None)) } }
            @for alarm in &rollout.alarms { p.note.bad { (prose(alarm)) } }
            @if rollout.state == PushState::Unknown {
                p.note.warn { "Its controller was last heard " (ago(*heard, frame.now)) "." }
            }
        }
    };
    Card { is_open: rollout.state == PushState::Running, began: rollout.started, markup }
}

fn of_agents(frame: &Frame, tenant: &str, rollout: &Rollout) -> Card {
    let Rollout { id, revision, project, state, made_by, created, ended, waves, step, cause, alarms, left } =
        rollout;
    let order_link = |id: &String| links::item(tenant, "order", id);
    let markup = html! {
        section.card {
            header {
                (heading(frame, tenant, project.as_deref().unwrap_or("Rollout"), Some(revision), &word_of(state)))
                div.row {
                    p.faint { "Through agents, by " (made_by) ", " (ago(*created, frame.now)) }
                    @if ended.is_none() && cause.is_none() && (frame.may)(Permission::Order, tenant) {
                        form method="post" action={ (links::item(tenant, "rollout", id)) "/halt" } {
                            button.danger { "Halt and take back" }
                        }
                    }
                }
            }
            ol.waves {
                @for (at, one) in waves.iter().enumerate() {
                    (wave(at, &word_of(one.state), one.size, &one.hosts, one.order.as_ref().map(order_link)))
                }
            }
            @if let Some(step) = step {
                div.row { span { "Now: " a href=(order_link(&step.id)) { (step.action.describe()) } } div.grow { (orders::progress(step)) } }
            }
            @if let Some(cause) = cause { p.note.bad { (prose(cause)) } }
            @if !alarms.is_empty() { (orders::deliveries(tenant, alarms)) }
            @if !left.is_empty() { h3 { "Not taken back" } (orders::deliveries(tenant, left)) }
        }
    };
    Card { is_open: ended.is_none(), began: *created, markup }
}
