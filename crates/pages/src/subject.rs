//! The page of a host, a stack or a project.

use aplomb_api::{Account, Agent, Dossier, Event, Permission, Standing, SubjectKind, Verdict, word_of};
use maud::{Markup, html};

use crate::finding::finding;
use crate::frame::{Frame, Section};
use crate::map::{self, TILES};
use crate::parts::{Tone, ago, badge, fact, pager, short, span, title, verdict_badge};
use crate::{history, links, orders};

const RECENT_EVENTS: usize = 10;
const NOT_SENT: &str = "The content differs, and was not sent to the server. `aplomb drift` shows it, and \
                        `server: {content: true}` in `aplomb.yml` sends it.";

pub struct SubjectPage {
    pub dossier: Dossier,
    /// A host's, if it has enrolled.
    pub agent: Option<Agent>,
    /// Newest first.
    pub events: Vec<Event>,
    /// The first of a project's members to show.
    pub from: usize,
}

impl SubjectPage {
    pub fn page(&self, frame: &Frame) -> String {
        let Standing { tenant, kind, name, verdict, since, .. } = &self.dossier.standing;
        let here = links::subject(tenant, *kind, name);
        let below = html! {
            "A " (kind.as_str()) " of " a.plain href=(frame.link(Section::Fleet)) { (tenant) } ". "
            "It has had this verdict for " (span(*since, frame.now)) "."
        };
        let content = html! {
            div #headline data-live { (title(html! { (name) (verdict_badge(*verdict)) }, below, self.deeds(frame, &here))) }
            div #subject .stack data-live {
                @for account in &self.dossier.accounts { (self.account(frame, account)) }
                @if !self.dossier.members.is_empty() { (self.members(frame, &here)) }
                @if !self.events.is_empty() {
                    section.card {
                        header {
                            h2 { "Timeline" }
                            a href=(links::asking(&frame.link(Section::Timeline), &[(kind.as_str(), name)])) { "All of it" }
                        }
                        (history::events(frame, &self.events, RECENT_EVENTS))
                    }
                }
            }
        };
        frame.page(Section::Fleet, name, content)
    }

    fn deeds(&self, frame: &Frame, here: &str) -> Markup {
        html! {
            @match &self.agent {
                None => {},
                Some(Agent { revoked: Some(_), .. }) => (badge(Tone::Idle, "agent revoked")),
                Some(Agent { connected, .. }) => {
                    @if *connected { (badge(Tone::Good, "agent connected")) } @else { (badge(Tone::Warn, "agent away")) }
                    @if (frame.may)(Permission::Order, &self.dossier.standing.tenant) {
                        form.row method="post" action={ (here) "/orders" } { (orders::buttons()) }
                    }
                }
            }
        }
    }

    fn account(&self, frame: &Frame, account: &Account) -> Markup {
        let Account {
            tenant, project, verdict, reported, due, origin, command, by, revision, findings, ..
        } = account;
        let Standing { kind, tenant: own, .. } = &self.dossier.standing;
        html! {
            section.card {
                header {
                    h2.row {
                        @if *kind == SubjectKind::Project { "The project itself" }
                        @else if project.is_empty() { "No project yet" }
                        @else if tenant != own { (tenant) "/" (project) }
                        @else { a href=(links::subject(tenant, SubjectKind::Project, project)) { (project) } }
                        (verdict_badge(*verdict))
                    }
                    @if let Some(reported) = reported {
                        dl.facts {
                            (fact("Reported", ago(*reported, frame.now)))
                            (fact("Next due", ago(*due, frame.now)))
                            (fact("From", html! { (word_of(origin)) ", " code { (command) } }))
                            @if !by.is_empty() { (fact("By", by)) }
                            @if let Some(revision) = revision { (fact("Revision", short(revision))) }
                        }
                    }
                }
                @for one in findings { article.finding { (finding(one, NOT_SENT)) } }
                @if findings.is_empty() && *verdict == Verdict::Agrees && *kind != SubjectKind::Project {
                    p.faint { "Everything was compared, and nothing differs." }
                }
            }
        }
    }

    fn members(&self, frame: &Frame, here: &str) -> Markup {
        let mut all = Vec::from_iter(&self.dossier.members);
        map::sort(&mut all);
        let shown = Vec::from_iter(all.iter().copied().skip(self.from).take(TILES));
        html! {
            div.map {
                section {
                    header { h2 { "Hosts and stacks" } (map::tally(map::counts(&all))) }
                    div {
                        (map::tiles(&shown, frame.now))
                        (pager(self.from, TILES, all.len(), |from| links::asking(here, &[("from", from)])))
                    }
                }
            }
        }
    }
}
