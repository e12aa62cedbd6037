//! Orders to agents.

use aplomb_api::{Delivery, Order, OrderState, SubjectKind, word_of};
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::parts::{Tone, ago, badge, bar, fact, pager, prose, table, title, verdict_badge};
use crate::{Owned, links};

const HOSTS: usize = 200;

pub(crate) fn check_button(label: &str) -> Markup {
    html! { button name="action" value="check" { (label) } }
}

pub(crate) fn buttons() -> Markup {
    html! { (check_button("Check now")) button name="action" value="reconcile" { "Reconcile now" } }
}

fn tone(state: OrderState) -> Tone {
    match state {
        OrderState::Done => Tone::Good,
        OrderState::Running => Tone::Busy,
        OrderState::Failed | OrderState::Refused => Tone::Bad,
        OrderState::Unknown | OrderState::Expired => Tone::Warn,
        OrderState::Waiting | OrderState::Cancelled => Tone::Idle,
    }
}

/// Trouble first, and what is done last.
fn urgency(state: OrderState) -> Option<usize> {
    [Tone::Bad, Tone::Warn, Tone::Busy, Tone::Idle, Tone::Good].iter().position(|one| *one == tone(state))
}

pub(crate) fn progress(order: &Order) -> Markup {
    let shares = order.counts.iter().rev().map(|(state, count)| (tone(*state), *count as usize));
    html! { div.progress { (bar(shares)) span { (order.tally()) } } }
}

pub(crate) fn list(frame: &Frame, orders: &[&Owned<Order>]) -> Markup {
    let row = |(tenant, order): &&Owned<Order>| {
        [
            html! { (frame.owner(tenant)) a href=(links::item(tenant, "order", &order.id)) { (order.action.describe()) } },
            html! { (order.targets) },
            progress(order),
            html! { (order.made_by) },
            ago(order.created, frame.now),
        ]
    };
    table(["Order", "Hosts", "Progress", "By", "Given"], orders.iter().map(row))
}

pub(crate) fn deliveries<'a>(tenant: &str, all: impl IntoIterator<Item = &'a Delivery>) -> Markup {
    let row = |Delivery { host, state, detail, verdict }: &Delivery| {
        [
            html! { a href=(links::subject(tenant, SubjectKind::Host, host)) { (host) } },
            badge(tone(*state), &word_of(state)),
            verdict.map(verdict_badge).unwrap_or_default(),
            prose(detail),
        ]
    };
    table(["Host", "State", "Verdict", "Detail"], all.into_iter().map(row))
}

pub fn order(frame: &Frame, tenant: &str, order: &Order, hosts: &[Delivery], from: usize) -> String {
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by_key(|delivery| urgency(delivery.state));
    let (here, heading) =
        (links::item(tenant, "order", &order.id), format!("Order: {}", order.action.describe()));
    let state =
        if order.ended.is_some() { badge(Tone::Idle, "ended") } else { badge(Tone::Busy, "under way") };
    let content = html! {
        div #order .stack data-live {
            (title(html! { (heading) (state) }, html! { "For " (order.targets) " in " (tenant) "." }, html! {}))
            section.card {
                dl.facts {
                    (fact("By", &order.made_by))
                    (fact("Given", ago(order.created, frame.now)))
                    @if let Some(ended) = order.ended { (fact("Ended", ago(ended, frame.now))) }
                    (fact("Id", html! { code { (order.id) } }))
                }
                (progress(order))
            }
            section.card { (deliveries(tenant, hosts.iter().copied().skip(from).take(HOSTS))) }
            (pager(from, HOSTS, hosts.len(), |from| links::asking(&here, &[("from", from)])))
        }
    };
    frame.page(Section::Rollouts, &heading, content)
}
