//! What surrounds a page.

use std::fmt::Write;

use aplomb_api::{Permission, Stop};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::assets::{EDITION, ICON, SCRIPT, STYLE};
use crate::links;
use crate::parts::{ago, moment};

type Rights = dyn Fn(Permission, &str) -> bool + Send + Sync;

/// Who is looking, and at which part of the organisation.
pub struct Frame {
    pub viewer: String,
    /// All that the viewer may see.
    pub tenants: Vec<String>,
    /// The one that the page is narrowed to.
    pub tenant: Option<String>,
    pub stops: Vec<Stop>,
    pub now: Timestamp,
    /// Whether to offer a deed in a tenant, which is '' for the organisation.
    pub may: Box<Rights>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Fleet,
    Timeline,
    Rollouts,
    Approvals,
    Holds,
    Audit,
}

impl Section {
    const ALL: [Section; 6] = [
        Section::Fleet,
        Section::Timeline,
        Section::Rollouts,
        Section::Approvals,
        Section::Holds,
        Section::Audit,
    ];

    fn name_and_path(self) -> (&'static str, &'static str) {
        match self {
            Section::Fleet => ("Fleet", ""),
            Section::Timeline => ("Timeline", "/timeline"),
            Section::Rollouts => ("Rollouts", "/rollouts"),
            Section::Approvals => ("Approvals", "/plans"),
            Section::Holds => ("Holds", "/holds"),
            Section::Audit => ("Audit", "/audit"),
        }
    }

    pub fn link(self, tenant: Option<&str>) -> String {
        links::within(tenant, self.name_and_path().1)
    }
}

impl Frame {
    /// The tenants whose data the page has.
    pub fn shown(&self) -> &[String] {
        self.tenant.as_ref().map_or(&self.tenants, std::slice::from_ref)
    }

    pub(crate) fn link(&self, section: Section) -> String {
        section.link(self.tenant.as_deref())
    }

    /// What goes before a name on a page that mixes tenants.
    pub(crate) fn owner(&self, tenant: &str) -> Markup {
        html! { @if self.shown().len() > 1 { span.faint { (tenant) " / " } } }
    }

    pub(crate) fn page(&self, section: Section, title: &str, content: Markup) -> String {
        let head = html! { (served_assets()) script defer src={ (SCRIPT.path) "?" (EDITION) } {} };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.top {
                a.brand href="/" { (brand()) }
                @if self.tenants.len() > 1 { (self.switch(section)) }
                nav.sections aria-label="Sections" {
                    @for one in Section::ALL {
                        a href=(self.link(one)) aria-current=[(one == section).then_some("page")] {
                            (one.name_and_path().0)
                        }
                    }
                }
                div.account { span { (self.viewer) } (sign_out()) }
            }
            p #stale .banner.warn role="alert" {}
            div #stops data-live { @for stop in &self.stops { (self.banner(stop)) } }
            main #main tabindex="-1" { (content) }
            footer {
                span #status { "As of " (moment(self.now)) }
                button #pause .quiet type="button" aria-pressed="false" hidden { "Pause updates" }
            }
        };
        document(title, head, body)
    }

    fn switch(&self, section: Section) -> Markup {
        let chosen = self.tenant.as_deref();
        html! {
            details.menu {
                summary.button { span.unseen { "Tenant: " } b { (chosen.unwrap_or("All tenants")) } }
                ul {
                    @for tenant in [None].into_iter().chain(self.tenants.iter().map(|name| Some(&**name))) {
                        li {
                            a href=(section.link(tenant)) aria-current=[(tenant == chosen).then_some("true")] {
                                (tenant.unwrap_or("All tenants"))
                            }
                        }
                    }
                }
            }
        }
    }

    fn banner(&self, stop: &Stop) -> Markup {
        let tenant = stop.tenant.as_deref();
        html! {
            div.banner.bad.row {
                p.grow {
                    b { "Agents are stopped in " (tenant.unwrap_or("the whole organisation")) ": " }
                    (stop.reason) " (" (stop.made_by) ", " (ago(stop.since, self.now)) ")"
                }
                @if (self.may)(Permission::Order, tenant.unwrap_or("")) {
                    form method="post" action=(links::within(tenant, "/stop/lift")) { button { "Lift the stop" } }
                }
            }
        }
    }
}

pub(crate) fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Aplomb" }
                (head)
            }
            body { (body) }
        }
    };
    spelled_out(&page.0)
}

/// Whether a terminal or a browser acts on it: a control character, or one that reorders the text around it.
pub fn steers(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || character.is_control() && character != '\t'
}

fn spelled_out(mut rest: &str) -> String {
    let mut page = String::with_capacity(rest.len());
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~' | b'\n');
    while let Some(at) = rest.bytes().position(|byte| !is_plain(byte)) {
        page.push_str(&rest[..at]);
        let mut later = rest[at..].chars();
        match later.next() {
            Some('\r') => page.push_str("\\r"),
            Some(odd) if steers(odd) => _ = write!(page, "\\u{:04x}", u32::from(odd)),
            other => page.extend(other),
        }
        rest = later.as_str();
    }
    page + rest
}

fn served_assets() -> Markup {
    html! {
        link rel="stylesheet" href={ (STYLE.path) "?" (EDITION) };
        link rel="icon" href=(ICON.path);
    }
}

pub(crate) fn brand() -> Markup {
    html! { span.row aria-hidden="true" { (PreEscaped(ICON.text)) } "Aplomb" }
}

pub(crate) fn sign_out() -> Markup {
    html! { form method="post" action=(links::LOGOUT) { button.quiet { "Sign out" } } }
}

/// One card, for someone who may not be signed in.
pub(crate) fn alone(title: &str, content: Markup) -> String {
    let body = html! {
        header.top { a.brand href="/" { (brand()) } }
        main { section.card.alone { h1 { (title) } (content) } }
    };
    document(title, served_assets(), body)
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::spelled_out("é\t日\r\n\0\x1b\u{202e}x"), "é\t日\\r\n\\u0000\\u001b\\u202ex");
    }
}
