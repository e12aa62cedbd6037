mod body;

use std::path::PathBuf;

use aplomb_protocol::{Data, Fields, Outcome, Payload, Remark, Status, fields};
use aplomb_pytext::Encoding;

use self::body::Format;
use crate::change::Effect;
use crate::change::file::{Content, Write};
use crate::change::transfer::{Answer, Transfer, Work};
use crate::facts::from_json;
use crate::files::{FileArgs, Placed, describe_path};
use crate::host::files::Kind;
use crate::http::{Body, ClientArgs, Follow, Keep, Response, Url, masked, parameter};
use crate::running::Guard;
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

/// A server's headers become return values, and must not pass for these.
const RESERVED: [&str; 8] = ["changed", "dest", "failed", "path", "rc", "results", "skipped", "unreachable"];

pub struct Uri;

params! {
    pub struct Args {
        /// The request's method.
        method: String = "GET",
        /// What to send: text, or data for `body_format` to encode.
        body: Option<Data>,
        /// How to encode `body`. It also sets the `Content-Type`.
        body_format: Format = "raw",
        /// A file to send in place of `body`, looked for in `files/` too.
        src: Option<PathBuf>,
        /// `src` is on the host.
        remote_src: bool = "false",
        /// The statuses that count as success. -1 stands for no answer.
        status_code: Vec<i64> = "200",
        /// Return the answer's body as `content`. JSON is returned as `json` in any case.
        return_content: bool = "false",
        /// A file or folder to save the answer's body in.
        dest: Option<PathBuf>,
        /// Which redirects to follow. `safe` follows those of GET and HEAD.
        follow_redirects: Follow = "safe",
        /// Send nothing if this path exists.
        creates: Option<PathBuf>,
        /// Send nothing unless this path exists.
        removes: Option<PathBuf>,
        /// The user name, for Basic or Digest authentication.
        url_username ["user"]: Option<String>,
        /// A PEM file on the host with the certificates to trust.
        ca_path: Option<PathBuf>,
        /// Seconds to wait for a connection, and for each piece of the answer.
        timeout: u32 = "30",
    }
    .. client: ClientArgs, .. file: FileArgs
}

pub struct State {
    /// `None` if nothing was sent.
    answer: Option<Answer>,
    guard: Guard,
    file: Option<Placed>,
    /// The answer's body, if it is saved.
    saved: Option<PathBuf>,
    is_in_place: bool,
}

impl Module for Uri {
    const NAME: &'static str = "uri";
    const SUMMARY: &'static str = "Sends an HTTP request from the host, and returns the answer.";
    const PART: Part = Part {
        drift: "It is unknown, unless `creates` or `removes` shows whether it is due. A GET or HEAD without `dest` is sent if it is a probe or has `check_mode: false`.",
        ownership: "It owns `dest`, and nothing on the server.",
        undo: "The old content of `dest` comes back. The request cannot be taken back.",
    };

    type Args = Args;
    type State = State;

    /// The answer decides what is saved, so the request comes before observing.
    fn prepare(args: &Args, host: &mut Host) -> Result<Vec<Change>> {
        Failure::if_both(("body", &args.body), ("src", &args.src))?;
        let work = args.work(host)?;
        Ok(args.guard(host).permit(|guarded| {
            let unknown = || Remark::NotCompared("a request has no state to compare".to_owned());
            let remark = Some(if guarded { Remark::CommandDue } else { unknown() });
            Transfer { work, differences: Vec::new(), remark }.into()
        }))
    }

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let answer = host.answer.take();
        let guard = if answer.is_some() { Guard::Unguarded } else { args.guard(host) };
        let accepted =
            answer.as_ref().filter(|answer| answer.response.is_success() && args.accepts(&answer.response));
        let saved = accepted.and_then(|answer| answer.saved.clone());
        let mut path = args.dest.clone();
        if let Some(path) = &mut path
            && host.stat(path)?.is_some_and(|stat| stat.is_folder())
        {
            let asked = Response { url: args.client.url.clone(), ..Response::default() };
            path.push(answer.as_ref().map_or(&asked, |answer| &answer.response).file_name());
        }
        let file = path.map(|path| Placed::observe(&path, &args.file, host)).transpose()?;
        let is_in_place = match file.as_ref().zip(saved.as_ref()) {
            Some((file, saved)) => file.holds(host.digest(saved)?, host)?,
            None => true,
        };
        Ok(State { answer, guard, file, saved, is_in_place })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let is_accepted = state.answer.as_ref().is_some_and(|answer| args.accepts(&answer.response));
        let Some(file) = state.file.as_ref().filter(|_| is_accepted) else { return Ok(Plan::default()) };
        file.plan(state.saved.clone().filter(|_| !state.is_in_place).map(|saved| Write {
            content: Content::File(saved),
            validator: None,
            backup: None,
            unsafe_writes: args.file.unsafe_writes,
        }))
    }

    fn claim(_: &Args, state: &State, claims: &mut Claims) {
        if let Some(file) = state.file.as_ref().filter(|file| file.node.is_some() || state.saved.is_some()) {
            claims.file(&file.path, file.attributes.wants_typed(Kind::File));
        }
    }

    fn report(
        args: &Args,
        state: &State,
        _: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Some(Answer { response, seconds, .. }) = &state.answer else {
            match state.guard.objection().filter(|_| host.pretending || !host.checking) {
                Some(why) => {
                    outcome.fields =
                        fields! { "stdout" => format!("skipped, since '{}' {}", why.path, why.state) }
                }
                None => {
                    outcome.status = Status::Skipped;
                    outcome.fields = fields! { "msg" => "This action (uri) does not support check mode." };
                }
            }
            return Ok(());
        };
        outcome.fields = describe(response, &args.client.url);
        outcome.fields.insert("elapsed".to_owned(), (*seconds).into());
        outcome.fields.extend(args.content(state, response, host)?);
        if let Some(file) = &state.file {
            outcome.fields.insert("path".to_owned(), file.path.as_path().into());
            describe_path(&mut outcome.fields, host);
        }
        outcome.changed |= state.saved.is_some();
        if !args.accepts(response) {
            let (status, expected) = (response.status.unwrap_or(-1), &args.status_code);
            outcome.status = Status::Failed;
            outcome.fields.extend(fields! {
                "msg" => format!("Status code was {status} and not {expected:?}: {}", response.message)
            });
        }
        Ok(())
    }
}

impl Args {
    fn guard(&self, host: &mut Host) -> Guard {
        let [creates, removes] = [&self.creates, &self.removes].map(|path| path.as_ref()?.to_str());
        Guard::new(creates, removes, |path| matches!(host.stat(path.as_ref()), Ok(Some(_))))
    }

    fn accepts(&self, response: &Response) -> bool {
        self.status_code.contains(&response.status.unwrap_or(200))
    }

    fn work(&self, host: &mut Host) -> Result<Work> {
        if self.method.is_empty() || !self.method.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err(Failure::new(
                "Parameter 'method' needs to be a single word in uppercase, like GET or POST.",
            ));
        }
        let have = self.dest.as_ref().map(|dest| host.stat(dest)).transpose()?.flatten();
        let have = have.filter(|stat| stat.kind == Kind::File);
        let mut request = self.client.request(self.url_username.as_ref(), self.timeout, have.as_ref());
        request.method = self.method.to_uppercase();
        request.follow = self.follow_redirects;
        request.keep = if self.return_content { Keep::InMemory } else { Keep::IfJson };
        request.tls.authorities.clone_from(&self.ca_path);
        request.body = match &self.body {
            Some(body) => Some(Body::Bytes(self.body_format.encode(body)?.into())),
            None => self.src.clone().filter(|_| self.remote_src).map(Body::File),
        };
        if let Some(kind) = self.body_format.content_type() {
            request.headers.entry("content-type".to_owned()).or_insert_with(|| kind.to_owned());
        }
        Ok(Work::Send {
            request,
            sends_payload: self.src.is_some() && !self.remote_src,
            saves: self.dest.is_some(),
        })
    }

    /// The return values that hold the answer's body.
    fn content(&self, state: &State, response: &Response, host: &mut Host) -> Result<Fields> {
        let bytes = match &state.saved {
            Some(saved) if self.return_content || response.is_json() => host.read(saved)?,
            _ => response.body.clone(),
        };
        let charset = response.header("content-type").and_then(|header| parameter(header, "charset"));
        let encoding =
            charset.and_then(|name| Encoding::named(name).ok()).filter(|name| *name != Encoding::UTF_8);
        let text = encoding.and_then(|encoding| encoding.decode(bytes.clone()).ok());
        let text = text.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned());
        let mut fields = Fields::new();
        fields.extend(
            response.is_json().then(|| from_json(&text)).flatten().map(|json| ("json".to_owned(), json)),
        );
        if matches!(response.status, Some(300..)) && self.accepts(response) {
            fields.insert("body".to_owned(), (&text).into());
        }
        fields.extend(self.return_content.then(|| ("content".to_owned(), text.into())));
        Ok(fields)
    }
}

fn describe(response: &Response, asked: &str) -> Fields {
    let headers = response.headers.iter().map(|(name, value)| (name.replace('-', "_"), Data::from(value)));
    let is_free =
        |name: &str| !RESERVED.contains(&name) && !name.starts_with('_') && !name.starts_with("ansible_");
    let mut fields: Fields = headers.filter(|(name, _)| is_free(name)).collect();
    let location = response.header("location").and_then(|location| Url::parse(&response.url)?.join(location));
    fields.extend(location.map(|url| ("location".to_owned(), url.to_string().into())));
    if response.is_success() {
        let cookies: Fields =
            response.cookies.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        fields.extend(fields! { "cookies" => cookies, "cookies_string" => response.cookie_header() });
    }
    let is_as_asked =
        Url::parse(asked).is_some_and(|url| url.login.is_none() && url.to_string() == response.url);
    fields.extend(fields! {
        "status" => response.status,
        "msg" => &response.message,
        "url" => &response.url,
        "redirected" => !is_as_asked && response.url != masked(asked),
    });
    fields
}
