//! Taking guards' probes to their machines. What the answers mean is for `fleet` to say.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use aplomb_project::HostId;
use aplomb_project::playbook::Play;
use aplomb_protocol::guard::{Check, Observation, PROBE_GRACE, PROBES_AT_ONCE, Probe, Render};
use aplomb_protocol::{Become, Outcome, Request, Status};
use aplomb_template::{Error, Result, Text, Value, dict};
use aplomb_transport::Target;
use futures_util::future::join_all;
use indexmap::IndexMap;

use crate::convert::from_data;
use crate::route::{self, Access, Route};
use crate::run::Run;
use crate::stage::Stage;
use crate::variables::{Lead, Learning, Vars};

/// Beyond its probes' own time, for a machine that is already connected.
const ANSWER_MARGIN: Duration = Duration::from_secs(10);

/// Or why the machine could not be asked.
type Fallible<T> = std::result::Result<T, String>;

pub type Probed = Fallible<Vec<Observation>>;

/// How a machine is reached, and as whom.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Way {
    route: Route,
    run_as: Option<Become>,
    /// The login user will do, if it may not become root.
    may_stay: bool,
}

/// Probes that travel with the message that opens a machine's ledger.
pub(crate) enum Offer {
    Waiting(Vec<Probe>),
    Answered(Box<Route>, HashMap<Probe, Vec<Observation>>),
    Unreachable(String),
}

impl Offer {
    fn answer(&self, way: &Way, probe: &Probe) -> Option<Probed> {
        match self {
            Offer::Answered(route, answers) if **route == way.route => answers.get(probe).cloned().map(Ok),
            Offer::Unreachable(why) => Some(Err(why.clone())),
            _ => None,
        }
    }
}

/// A host's variables, for the values of guards.
pub struct GuardVars<'r>(Vars<'r>);

impl GuardVars<'_> {
    pub fn render(&self, check: &Check<Text>) -> Result<Check> {
        check.render(self).map_err(|error| self.0.run.masked(&error))
    }

    /// An empty text or list would check nothing, or match everything.
    fn words(&self, text: &Text) -> Result<Vec<String>> {
        let value = self.0.resolve(&text.clone().into())?;
        let word = |item: &Value| match item {
            Value::None | Value::Omit | Value::Dict(_) | Value::List(_) => None,
            item if item.holds_secret() => Some(self.0.run.secret(item.to_string()).to_string()),
            item => Some(item.to_string()),
        };
        let words: Option<Vec<String>> = value.as_items().iter().map(word).collect();
        words
            .filter(|words| !words.is_empty() && words.iter().all(|word| !word.trim().is_empty()))
            .ok_or_else(|| Error::invalid(format!("`{text}` gives no text")))
    }
}

impl Render<Text> for GuardVars<'_> {
    type Error = Error;

    fn one(&self, text: &Text) -> Result<String> {
        let [word] =
            self.words(text)?.try_into().map_err(|_| Error::invalid(format!("`{text}` gives a list")))?;
        Ok(word)
    }

    fn all(&self, texts: &[Text]) -> Result<Vec<String>> {
        Ok(texts.iter().map(|text| self.words(text)).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Run {
    /// Before [`Run::execute`] or without it: lets probes reach hosts as these plays would, and see the variables
    /// beside them.
    pub fn learn_plays(&self, playbooks: &[Vec<Play>]) -> Result<()> {
        self.playbooks.replace(playbooks.to_vec());
        playbooks.iter().flatten().next().map_or(Ok(()), |play| self.enter_folder_of(play))
    }

    /// Without a host, those of `localhost`. With `ahead`, no lookup has an effect.
    pub fn guard_vars(&self, host: Option<HostId>, ahead: bool) -> Result<GuardVars<'_>> {
        let host = host.unwrap_or_else(|| self.inventory.borrow().localhost());
        let mut learned = self.host(host).learned.clone();
        if let Some(facts) = self.host(host).guard_facts.as_ref().filter(|_| !self.has_facts(host)) {
            learned.learn(Learning::Gathered, facts, false);
        }
        let mut vars = Vars::of_host_knowing(self, host, learned).map_err(|error| self.masked(&error))?;
        if vars.defined("ansible_host")?.is_none() {
            let address = vars.defined("ansible_ssh_host")?.unwrap_or_else(|| self.name(host).into());
            vars.item = dict! { "ansible_host" => address }.into();
        }
        vars.lead = if ahead { Lead::Scout } else { Lead::None };
        Ok(GuardVars(vars))
    }

    fn has_facts(&self, host: HostId) -> bool {
        self.host(host).learned.facts.contains_key("module_setup")
    }

    /// Gives [`Run::guard_vars`] the facts of those of these hosts that have none yet and can be reached.
    pub async fn gather_guard_facts(&self, mut hosts: HashSet<HostId>) {
        hosts.retain(|host| !self.has_facts(*host) && self.host(*host).guard_facts.is_none());
        let gather = async |(host, way): (HostId, Fallible<Way>)| {
            let setup = Request { module: "setup".into(), check: true, ..Request::default() };
            let mut outcome = self.send(&way.ok()?, setup, Duration::MAX).await.ok()?;
            let Value::Dict(facts) = from_data(outcome.fields.shift_remove("ansible_facts")?) else {
                return None;
            };
            self.host_mut(host).guard_facts.replace(facts)
        };
        join_all(self.ways(hosts).await.into_iter().map(gather)).await;
    }

    /// Has these go along when the host's ledger is opened. Only the next [`Run::probe`] uses their answers.
    pub fn offer_probes(&self, host: HostId, probes: Vec<Probe>) {
        self.offers.borrow_mut().insert(self.name(host), Offer::Waiting(probes));
    }

    /// One answer for each probe, in one message for each machine. Without a host, a probe runs on the controller.
    pub async fn probe(&self, probes: Vec<(Option<HostId>, Probe)>) -> Vec<Probed> {
        let offers = self.offers.take();
        let ways = self.ways(probes.iter().filter_map(|(host, _)| *host).collect()).await;
        let here = Route { machine: "".into(), target: Target::Local, state_dir: None };
        let here = Ok(Way { route: here, run_as: None, may_stay: false });
        let mut answers: Vec<Probed> = vec![Ok(Vec::new()); probes.len()];
        let mut messages = IndexMap::<&Way, (Vec<usize>, Vec<Probe>)>::new();
        let hosts: Vec<Option<HostId>> = probes.iter().map(|(host, _)| *host).collect();
        for (index, (host, probe)) in probes.into_iter().enumerate() {
            match host.map_or(&here, |host| &ways[&host]) {
                Err(why) => answers[index] = Err(why.clone()),
                Ok(way) => match offers.get(&way.route.machine).and_then(|offer| offer.answer(way, &probe)) {
                    Some(answer) => answers[index] = answer,
                    None => messages.entry(way).or_default().extend([(index, probe)]),
                },
            }
        }
        let asked = messages
            .into_iter()
            .map(async |(way, (indices, probes))| (indices, self.ask_machine(way, probes).await));
        for (indices, answer) in join_all(asked).await {
            match answer {
                Ok(seen) => indices.into_iter().zip(seen).for_each(|(index, seen)| answers[index] = Ok(seen)),
                Err(why) => indices.into_iter().for_each(|index| answers[index] = Err(why.clone())),
            }
        }
        let reached = hosts.iter().zip(&answers).filter_map(|(host, answer)| host.filter(|_| answer.is_ok()));
        reached.for_each(|host| self.host_mut(host).was_probed = true);
        answers
    }

    async fn ask_machine(&self, way: &Way, probes: Vec<Probe>) -> Fallible<Vec<Vec<Observation>>> {
        let longest = |probes: &[Probe]| probes.iter().map(|probe| probe.timeout + PROBE_GRACE).max();
        let patience = probes.chunks(PROBES_AT_ONCE).filter_map(longest).sum::<Duration>() + ANSWER_MARGIN;
        self.send(way, request(probes, None), patience).await.map(|outcome| outcome.observations)
    }

    async fn send(&self, way: &Way, request: Request, patience: Duration) -> Fallible<Outcome> {
        let mut link = self.links.lease(&way.route).await;
        let mut request = Request { run_as: way.run_as.clone(), ..request };
        loop {
            let outcome = link.probe(&request, patience).await?;
            if outcome.status == Status::Ok {
                return Ok(outcome);
            }
            if !way.may_stay || request.run_as.take().is_none() {
                let why = outcome.fields.get("msg").and_then(|text| text.as_str());
                return Err(why.unwrap_or("The worker gave no answer.").to_owned());
            }
        }
    }

    /// As the ledger's keeper, or else as the host's first play, or else by the inventory alone.
    async fn ways(&self, mut hosts: HashSet<HostId>) -> HashMap<HostId, Fallible<Way>> {
        let mut ways = HashMap::new();
        hosts.retain(|host| self.way_of_keeper(*host).map(|way| ways.insert(*host, Ok(way))).is_none());
        let plays = if hosts.is_empty() { Vec::new() } else { self.playbooks.borrow().concat() };
        for mut play in plays {
            play.assume_answers();
            // A play that cannot start yet says nothing about its hosts.
            let Ok(stage) = Stage::new(self, play).await else { continue };
            for host in &stage.hosts {
                let way = hosts.contains(host).then(|| self.way(*host, Some(&stage))).and_then(Result::ok);
                if let Some(way) = way.filter(|way| self.leads_to(*host, &way.route)) {
                    hosts.remove(host);
                    ways.insert(*host, Ok(way));
                }
            }
            if hosts.is_empty() {
                break;
            }
        }
        let plainly = |host| self.way(host, None).map_err(|error| error.message().to_owned());
        ways.extend(hosts.into_iter().map(|host| (host, plainly(host))));
        ways
    }

    fn way_of_keeper(&self, host: HostId) -> Option<Way> {
        let books = self.host(host).own_books.clone();
        let book = books.iter().rfind(|book| self.leads_to(host, &book.route))?;
        Some(Way { route: book.route.clone(), run_as: book.opening.run_as.clone(), may_stay: false })
    }

    fn way(&self, host: HostId, stage: Option<&Stage>) -> Result<Way> {
        let vars = match stage {
            Some(stage) => Vars::of_task(self, stage, &stage.play.context, host)?,
            None => Vars::of_host(self, host)?,
        };
        let Access { route, run_as, keeper, .. } = route::as_keeper(&vars, stage, self.name(host))?;
        Ok(Way { route, run_as: keeper, may_stay: run_as.is_none() })
    }

    /// A play with `connection: local` works on the controller in the name of hosts that are elsewhere.
    fn leads_to(&self, host: HostId, route: &Route) -> bool {
        route.target != Target::Local
            || matches!(self.name(host).as_str(), "localhost" | "127.0.0.1" | "::1")
            || self.way(host, None).is_ok_and(|way| way.route.target == Target::Local)
    }

    /// The request that is to follow the opening of this route's ledger.
    pub(crate) fn offered(&self, route: &Route, run_as: &Option<Become>) -> Option<Request> {
        match self.offers.borrow().get(&route.machine)? {
            Offer::Waiting(probes) if !probes.is_empty() => Some(request(probes.clone(), run_as.clone())),
            _ => None,
        }
    }

    pub(crate) fn note_offer_answered(&self, route: &Route, probes: Vec<Probe>, outcome: Outcome) {
        let answers = probes.into_iter().zip(outcome.observations).collect();
        self.offers
            .borrow_mut()
            .insert(route.machine.clone(), Offer::Answered(route.clone().into(), answers));
    }

    /// Spares the probes a second wait for a machine that is down.
    pub(crate) fn note_offer_lost(&self, route: &Route, why: &str) {
        if let Some(offer @ Offer::Waiting(_)) = self.offers.borrow_mut().get_mut(&route.machine) {
            *offer = Offer::Unreachable(why.to_owned());
        }
    }
}

fn request(probes: Vec<Probe>, run_as: Option<Become>) -> Request {
    Request { probes, run_as, check: true, ..Request::default() }
}
