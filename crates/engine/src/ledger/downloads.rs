//! Tasks that learn what they manage only by downloading it. A record of the same request spares `drift` that.

use aplomb_protocol::ledger::{Answer, Call as LedgerCall, Stake, Surveyed, Tenure};
use aplomb_protocol::{DIGEST_PROPERTIES, Data, Digest, Request};
use aplomb_template::dict;

use crate::execution::{Call, Execution, Reply};

/// Stands in the ledger for whatever such a request downloads.
pub(super) fn recipe(request: &Request) -> Option<Digest> {
    let text = |name| request.args.get(name).and_then(Data::as_str).filter(|text| !text.is_empty());
    let downloads = match request.module.as_str() {
        "unarchive" => text("src").is_some_and(|source| source.contains("://")),
        "apt_key" => text("url").is_some() && text("id").is_none(),
        _ => false,
    };
    downloads.then(|| Digest::of(&postcard::to_stdvec(&request.args).unwrap_or_default()))
}

/// A resource that an earlier run of the very same request claimed.
struct Recorded<'a> {
    surveyed: &'a Surveyed,
    tenure: &'a Tenure,
    stake: &'a Stake,
}

impl Recorded<'_> {
    /// Whether it is as the archive has it, and the tasks so far would leave it so.
    fn is_intact(&self) -> bool {
        let Recorded { surveyed, tenure, stake } = *self;
        let (Some(record), Ok(live)) = (&surveyed.record, &surveyed.live) else { return false };
        let mut stakes = record.tenures.iter().flat_map(|tenure| &tenure.stakes);
        let is_as_asked = |(name, value): (&String, &String)| {
            DIGEST_PROPERTIES.contains(&name.as_str()) || live.get(name) == Some(value)
        };
        // A run that was cut short has left nothing.
        tenure.left.as_ref() == Some(live)
            && surveyed.wanted == *live
            && stake.wants.iter().all(is_as_asked)
            && !stakes.any(|other| other != stake && other.wants.contains_key("content"))
    }
}

impl Execution<'_> {
    /// The call's result, if the records give it. Failing that, they may tell the call which key it is about.
    pub(crate) async fn recall_download(&self, call: &mut Call, book: usize) -> Option<Reply> {
        let (run, author) = (self.flow.run, call.author.clone()?);
        let (ledgers, owner) = (run.ledgers.as_ref()?, self.flow.owner(self.host));
        let book = ledgers.account.borrow().books[book].clone();
        let recipe = book.key().author(&author).recipe?;
        let Ok(Answer::Surveyed(survey)) =
            run.call_ledger(&book, vec![LedgerCall::Survey { also: vec![] }]).await
        else {
            return None;
        };
        let own = survey.iter().filter_map(|surveyed| {
            let tenure = surveyed.record.as_ref()?.tenures.iter().find(|tenure| tenure.owner == *owner)?;
            let stake = tenure.stakes.iter().find(|stake| stake.author.recipe == Some(recipe))?;
            Some(Recorded { surveyed, tenure, stake })
        });
        let recorded: Vec<Recorded> = own.collect();
        let (first, args) = (recorded.first()?, &mut call.request.args);
        if call.request.module == "apt_key" {
            let (_, id) = first.surveyed.resource.name.rsplit_once("#key ")?;
            args.insert("id".to_owned(), id.into());
            return None;
        }
        let lacks_result = ["creates", "list_files"].iter().any(|name| args.contains_key(*name));
        // `drift --record` leaves out the members that differ.
        let is_whole = recorded.iter().any(|recorded| !recorded.tenure.run.command.starts_with("drift"));
        if (lacks_result && self.task.register.is_some())
            || !is_whole
            || !recorded.iter().all(Recorded::is_intact)
        {
            return None;
        }
        let mut coverage = self.flow.coverage(self.host)?;
        let keys = recorded.iter().filter_map(|recorded| recorded.stake.author.keys.last());
        coverage.passed.extend(keys.flat_map(|key| super::account::halves(key).map(|half| (half, key.item))));
        let host = coverage.owner.host.clone();
        drop(coverage);
        let mut account = ledgers.account.borrow_mut();
        account.compared += 1;
        account.compared_without_claims.insert(host);
        Some(Reply::ok(dict! { "dest" => args.get("dest").and_then(Data::as_str).unwrap_or_default() }))
    }
}

impl Call {
    pub(crate) fn may_be_recalled(&self) -> bool {
        self.request.pretend && recipe(&self.request).is_some()
    }
}
