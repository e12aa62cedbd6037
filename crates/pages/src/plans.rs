//! Saved plans, and their approval.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use aplomb_api::{Approval, Permission, PlanDetail, PlanLine, PlanState, PlanSummary, plan_lines};
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::parts::{Tone, ago, badge, counted, empty, fact, names, prose, short, table, title};
use crate::{Owned, links};

const CLOSED_PLANS: usize = 100;

fn state(plan: &PlanSummary) -> Markup {
    let tone = match plan.state {
        PlanState::Waiting => Tone::Warn,
        PlanState::Approved => Tone::Good,
        PlanState::Denied | PlanState::Rejected => Tone::Bad,
        PlanState::Applied | PlanState::Expired => Tone::Idle,
    };
    badge(tone, &plan.standing())
}

pub fn plans(frame: &Frame, all: &[Owned<PlanSummary>]) -> String {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, plan)| Reverse((plan.state == PlanState::Waiting, plan.submitted)));
    all.truncate(all.partition_point(|(_, plan)| plan.state == PlanState::Waiting) + CLOSED_PLANS);
    let row = |(tenant, plan): &&Owned<PlanSummary>| {
        [
            html! { a href=(links::item(tenant, "plan", &plan.digest)) { b { (plan.headline) } } },
            html! { (frame.owner(tenant)) (plan.project.as_deref().unwrap_or("unnamed")) },
            state(plan),
            html! { (plan.authors.join(", ")) },
            ago(plan.submitted, frame.now),
            html! { span.faint.whole { (short(&plan.digest)) } },
        ]
    };
    let content = html! {
        (title("Approvals", "An approval is for one saved plan, and never its author’s own.", html! {}))
        div #plans .stack data-live {
            @if all.is_empty() {
                (empty("No plan was submitted", "Save a plan and send it here for approval.", "aplomb plan -o plan.json --submit"))
            } @else {
                section.card { (table(["Plan", "Project", "State", "Authors", "Submitted", "Digest"], all.iter().map(row))) }
            }
        }
    };
    frame.page(Section::Approvals, "Approvals", content)
}

/// `objection` is why this viewer cannot approve it, whatever their role.
pub fn plan(frame: &Frame, tenant: &str, detail: &PlanDetail, objection: Option<&str>) -> String {
    let PlanDetail { summary, approvals, document } = detail;
    let uncommitted = document["uncommitted"].as_array().into_iter().flatten();
    let uncommitted: Vec<&str> = uncommitted.filter_map(|file| file.as_str()).collect();
    let content = html! {
        div #plan .stack data-live {
            (title(html! { (summary.headline) (state(summary)) }, html! { "A plan of " (tenant) @if let Some(project) = &summary.project { " / " (project) } "." }, html! {}))
            section.card {
                dl.facts {
                    (fact("Authors", summary.authors.join(", ")))
                    @if let Some(commit) = document["commit"].as_str() { (fact("Commit", html! { code { (commit) } })) }
                    @if !uncommitted.is_empty() { (fact("Not committed", uncommitted.join(", "))) }
                    (fact("Submitted", ago(summary.submitted, frame.now)))
                    (fact("Expires", ago(summary.expires, frame.now)))
                    (fact("Digest", html! { code { (summary.digest) } }))
                }
            }
            section.card { h2 { "What it would do" } (changes(&plan_lines(document))) }
            section.card {
                h2 { "Policy and approvals" }
                (ruling(summary))
                @if !approvals.is_empty() { (given(frame, approvals)) }
                @if let Some(ending) = &summary.ending { p.note.idle { (ending) } }
            }
        }
        (decision(frame, tenant, summary, objection))
    };
    frame.page(Section::Approvals, &summary.headline, content)
}

/// Every line, the gravest first, with those that differ only in their place as one.
fn changes(lines: &[PlanLine]) -> Markup {
    const EFFECTS: [(&str, Tone); 6] = [
        ("destroy", Tone::Bad),
        ("delete", Tone::Bad),
        ("replace", Tone::Bad),
        ("unpredictable", Tone::Warn),
        ("update", Tone::Busy),
        ("create", Tone::Good),
    ];
    let mut places: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for PlanLine { place, effect, what, detail } in lines {
        let rank = EFFECTS.iter().position(|(word, _)| word == effect).unwrap_or(EFFECTS.len());
        places.entry((rank, effect, what, detail)).or_default().push(place);
    }
    let rows = places.iter().map(|((rank, effect, what, detail), places)| {
        let tone = EFFECTS.get(*rank).map_or(Tone::Idle, |(_, tone)| *tone);
        [badge(tone, effect), html! { code { (what) } }, names(places), html! { (detail) }]
    });
    html! { @if lines.is_empty() { p.faint { "Nothing." } } @else { (table(["Effect", "What", "Where", "Detail"], rows)) } }
}

fn ruling(plan: &PlanSummary) -> Markup {
    let is_denied = plan.state == PlanState::Denied;
    html! {
        p {
            @if is_denied { "Policy denies this plan, and no approval changes that." }
            @else if plan.needed == 0 { "Policy asks for no approval." }
            @else { "Policy allows it with " (counted(plan.needed as usize, "approval")) ". In force: " (plan.given) "." }
        }
        @for denial in &plan.denials { p.note.(if is_denied { Tone::Bad } else { Tone::Idle }) { (prose(denial)) } }
    }
}

fn given(frame: &Frame, approvals: &[Approval]) -> Markup {
    let row = |Approval { by, time, until, signed }: &Approval| {
        let kind =
            if signed.is_some() { "Signed: hosts can verify it" } else { "Not signed: for the server only" };
        [html! { (by) }, ago(*time, frame.now), ago(*until, frame.now), html! { (kind) }]
    };
    table(["Approver", "Given", "Ends", "Kind"], approvals.iter().map(row))
}

fn decision(frame: &Frame, tenant: &str, plan: &PlanSummary, objection: Option<&str>) -> Markup {
    let here = links::item(tenant, "plan", &plan.digest);
    let may = (frame.may)(Permission::Approve, tenant);
    html! {
        @if matches!(plan.state, PlanState::Waiting | PlanState::Approved) {
            section.card {
                h2 { "Your decision" }
                @if may {
                    div.title {
                        @match objection {
                            Some(objection) => p { "You cannot approve it: " (objection) "." },
                            None => form method="post" action={ (here) "/approve" } { button.primary { "Approve this plan" } },
                        }
                        form.row method="post" action={ (here) "/reject" } {
                            input.grow name="reason" required aria-label="Reason to reject" placeholder="Reason to reject";
                            button.danger { "Reject" }
                        }
                    }
                    p.faint {
                        "An approval here satisfies the server’s policy. A host that demands approvals needs a signed one: "
                        code { "aplomb approve " (plan.digest) " --key FILE" }
                    }
                } @else { p.faint { "You have no role that may approve or reject in this tenant." } }
            }
        }
    }
}
