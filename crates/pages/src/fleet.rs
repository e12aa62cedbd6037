//! The fleet map.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use aplomb_api::{Counts, Fleet, Permission, Standing, SubjectKind, Verdict};
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::map::{self, TILES};
use crate::parts::{counted, empty, pager, title, verdict_badge};
use crate::{links, orders};

const GROUPS: usize = 50;
const DOTS: usize = 10_000;

#[derive(Clone, Default)]
pub struct Filter {
    /// Part of the name of a host, a stack or a project.
    pub search: String,
    pub verdict: Option<Verdict>,
    /// One group, by its `key`. Then `from` counts tiles, and otherwise groups.
    pub group: String,
    pub from: usize,
}

/// What has the same tenant and projects, so that each host is on the map once.
struct Group<'a> {
    tenant: &'a str,
    projects: &'a [String],
    members: Vec<&'a Standing>,
}

impl Filter {
    fn link(&self, path: &str, from: &str) -> String {
        let verdict = self.verdict.map_or("", Verdict::as_str);
        links::asking(
            path,
            &[("q", &self.search), ("verdict", verdict), ("group", &self.group), ("from", from)],
        )
    }
}

impl Group<'_> {
    fn key(&self) -> String {
        format!("{}/{}", self.tenant, self.projects.join("\t"))
    }

    fn verdict(&self) -> Verdict {
        self.members[0].verdict
    }
}

/// Hosts, stacks, and any project whose verdict none of those accounts for.
fn on_the_map(fleet: &Fleet) -> Vec<&Standing> {
    let mut worst: HashMap<(&str, &str), Verdict> = HashMap::new();
    for member in fleet.subjects.iter().filter(|it| it.kind != SubjectKind::Project) {
        for project in &member.projects {
            let known = worst.entry((&member.tenant, project)).or_insert(member.verdict);
            *known = member.verdict.max(*known);
        }
    }
    let is_news =
        |project: &Standing| worst.get(&(&*project.tenant, &*project.name)) < Some(&project.verdict);
    fleet.subjects.iter().filter(|it| it.kind != SubjectKind::Project || is_news(it)).collect()
}

/// The worst tenant first, and in it the worst group.
fn grouped<'a>(subjects: impl Iterator<Item = &'a Standing>) -> Vec<Group<'a>> {
    let mut members: BTreeMap<(&str, &[String]), Vec<&Standing>> = BTreeMap::new();
    subjects.for_each(|it| members.entry((&it.tenant, &it.projects)).or_default().push(it));
    let (mut groups, mut worst) = (Vec::new(), HashMap::new());
    for ((tenant, projects), mut members) in members {
        map::sort(&mut members);
        let known = worst.entry(tenant).or_insert(Verdict::Agrees);
        *known = members[0].verdict.max(*known);
        groups.push(Group { tenant, projects, members });
    }
    groups.sort_by_key(|group| (Reverse(worst[group.tenant]), group.tenant, Reverse(group.verdict())));
    if groups.len() > GROUPS {
        // One tenant's quiet groups must not push another's trouble off the first page.
        groups.sort_by_key(|group| Reverse(group.verdict()));
    }
    groups
}

/// The most tiles for each group with which all fit the page.
fn room(groups: &[Group]) -> usize {
    let fits =
        |each: &usize| groups.iter().map(|group| group.members.len().min(*each)).sum::<usize>() <= TILES;
    // A large fleet is read by its dots, and names are for what is wrong.
    if fits(&TILES) { TILES } else { [48, 24, 12].into_iter().find(fits).unwrap_or(TILES / GROUPS) }
}

pub fn fleet(frame: &Frame, fleet: &Fleet, filter: &Filter) -> String {
    let (all, here) = (on_the_map(fleet), frame.link(Section::Fleet));
    if all.is_empty() {
        let content = html! { div #fleet .stack data-live { h1 { "Fleet" } (first_steps(frame)) } };
        return frame.page(Section::Fleet, "Fleet", content);
    }
    let search = filter.search.trim().to_lowercase();
    let is_found = |it: &&Standing| {
        search.is_empty()
            || it.projects.iter().chain([&it.name]).any(|name| name.to_lowercase().contains(&search))
    };
    let found: Vec<&Standing> = all.iter().copied().filter(is_found).collect();
    let mut groups =
        grouped(found.iter().copied().filter(|it| filter.verdict.is_none_or(|one| one == it.verdict)));
    groups.retain(|group| filter.group.is_empty() || group.key() == filter.group);

    let narrowed = |verdict| {
        let is_chosen = filter.verdict == Some(verdict);
        let wanted = Filter {
            verdict: Some(verdict).filter(|_| !is_chosen),
            search: filter.search.clone(),
            ..Filter::default()
        };
        Some((wanted.link(&here, ""), is_chosen))
    };
    let content = html! {
        div.title {
            div #headline data-live { (title(html! { "Fleet" (verdict_badge(fleet.verdict())) }, extent(fleet), html! {})) }
            div.row { (search_form(&here, filter)) (check_all(frame)) }
        }
        div #fleet .stack data-live {
            (map::totals(map::counts(&found), narrowed))
            @if groups.is_empty() {
                (empty("Nothing matches", "No host, stack or project fits this filter.", ""))
            } @else {
                (page_of_groups(frame, &groups, filter))
            }
        }
    };
    frame.page(Section::Fleet, &heading(map::counts(&all)), content)
}

/// For the browser's tab.
fn heading(counts: Counts) -> String {
    match counts {
        Counts { drift: 0, unknown: 0, .. } => "Fleet agrees".to_owned(),
        Counts { drift: 0, unknown, .. } => format!("Fleet: {unknown} unknown"),
        Counts { drift, .. } => format!("Fleet: {drift} drift"),
    }
}

fn extent(fleet: &Fleet) -> String {
    let count = |kind: SubjectKind| fleet.subjects.iter().filter(|it| it.kind == kind).count();
    let kinds =
        SubjectKind::ALL.into_iter().rev().map(|kind| (count(kind), kind)).filter(|(count, _)| *count > 0);
    let kinds: Vec<String> = kinds.map(|(count, kind)| counted(count, kind.as_str())).collect();
    format!("{}. Each tile gives the age of its report.", kinds.join(", "))
}

fn search_form(here: &str, filter: &Filter) -> Markup {
    html! {
        form.row role="search" action=(here) {
            input.grow type="search" name="q" value=(filter.search) aria-label="Host, stack or project" placeholder="Host, stack or project";
            @if let Some(verdict) = filter.verdict { input type="hidden" name="verdict" value=(verdict.as_str()); }
            button { "Search" }
            @if filter.link(here, "") != here { a.button.quiet href=(here) { "Show all" } }
        }
    }
}

fn check_all(frame: &Frame) -> Markup {
    html! {
        @if let [tenant] = frame.shown() && (frame.may)(Permission::Order, tenant) {
            form method="post" action=(links::within(Some(tenant), "/orders")) {
                input type="hidden" name="hosts" value="all";
                (orders::check_button("Check all agents now"))
            }
        }
    }
}

fn page_of_groups(frame: &Frame, groups: &[Group], filter: &Filter) -> Markup {
    let here = frame.link(Section::Fleet);
    let turn = |size, total| pager(filter.from, size, total, |from| filter.link(&here, from));
    if let (false, [group, ..]) = (filter.group.is_empty(), groups) {
        let shown = Vec::from_iter(group.members.iter().copied().skip(filter.from).take(TILES));
        let tiles = html! { (map::tiles(&shown, frame.now)) (turn(TILES, group.members.len())) };
        return html! { div.map { (of_group(frame, group, tiles)) } };
    }
    let shown = groups.get(filter.from..).unwrap_or_default();
    let shown = &shown[..shown.len().min(GROUPS)];
    let (room, scale) =
        (room(shown), shown.iter().map(|group| group.members.len()).sum::<usize>().div_ceil(DOTS));
    let tiles = |group: &Group| {
        let troubled = group.members.partition_point(|it| it.verdict != Verdict::Agrees);
        let (named, rest) = group.members.split_at(if group.members.len() <= room {
            group.members.len()
        } else {
            troubled.min(room)
        });
        let whole = Filter { group: group.key(), ..filter.clone() }.link(&here, "");
        html! { (map::tiles(named, frame.now)) @if !rest.is_empty() { (map::crowd(rest, scale, &whole, frame.now)) } }
    };
    html! {
        div.map { @for group in shown { (of_group(frame, group, tiles(group))) } }
        (turn(GROUPS, groups.len()))
    }
}

fn of_group(frame: &Frame, group: &Group, tiles: Markup) -> Markup {
    // A project of another tenant, which has a share in these hosts, has no page here.
    let is_foreign = |name: &&String| name.contains('/');
    let own = group.projects.iter().filter(|name| !is_foreign(name) && !name.is_empty());
    html! {
        section {
            header {
                h2 {
                    (frame.owner(group.tenant))
                    @for (at, name) in own.enumerate() {
                        @if at > 0 { " + " }
                        a href=(links::subject(group.tenant, SubjectKind::Project, name)) { (name) }
                    }
                    @if group.projects.iter().all(String::is_empty) { "No project yet" }
                    @for name in group.projects.iter().filter(is_foreign) { small.faint { " + " (name) } }
                }
                (map::tally(map::counts(&group.members)))
            }
            div { (tiles) }
        }
    }
}

fn first_steps(frame: &Frame) -> Markup {
    let Some(tenant) = frame.shown().first() else {
        let advice = "A tenant is a team. It owns projects, hosts and stacks.";
        return empty("Add the first tenant", advice, "aplomb-server tenant add NAME");
    };
    let commands = format!(
        "aplomb-server token create ci --tenant {tenant} --role operator\n\
         APLOMB_SERVER=URL APLOMB_TOKEN=TOKEN aplomb drift"
    );
    empty("Nothing has reported yet", "Make a token, and run Aplomb with it in your repository.", &commands)
}
