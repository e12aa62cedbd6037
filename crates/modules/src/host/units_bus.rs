//! A small D-Bus client for systemd's private socket. One call here reads hundreds of units in the time that
//! `systemctl` takes to start.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const SOCKET: &str = "/run/systemd/private";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const BYTE_ORDER: u8 = if cfg!(target_endian = "little") { b'l' } else { b'B' };
/// As long as `systemctl` waits for a reload.
const ANSWER_LIMIT: Duration = Duration::from_secs(180);
const TICK: Duration = Duration::from_secs(1);
/// The protocol's own limit.
const MAX_MESSAGE_BYTES: usize = 128 << 20;

const CALL: u8 = 1;
const ERROR: u8 = 3;
const PATH_FIELD: u8 = 1;
const INTERFACE_FIELD: u8 = 2;
const MEMBER_FIELD: u8 = 3;
const REPLY_SERIAL_FIELD: u8 = 5;
const SIGNATURE_FIELD: u8 = 8;

/// Called every second of a wait. An error ends the wait.
pub(crate) type Tick<'a> = &'a mut dyn FnMut() -> io::Result<()>;

/// Its calls give `None` when systemd refuses them, which leaves everything as it was.
pub(crate) struct Bus {
    stream: BufReader<UnixStream>,
    serial: u32,
}

pub(crate) struct Listed {
    pub id: String,
    pub load_state: String,
    pub active_state: String,
}

#[derive(Clone, Copy)]
enum Argument<'a> {
    Text(&'a str),
    Texts(&'a [&'a str]),
    Flag(bool),
}

impl Bus {
    /// Only root may.
    pub fn connect(tick: Tick) -> io::Result<Bus> {
        let mut stream = UnixStream::connect(SOCKET)?;
        stream.set_read_timeout(Some(TICK))?;
        let uid = hex::encode(rustix::process::geteuid().as_raw().to_string());
        stream.write_all(format!("\0AUTH EXTERNAL {uid}\r\nBEGIN\r\n").as_bytes())?;
        let mut stream = BufReader::new(stream);
        // systemd can overlook a call that arrives together with the greeting, so its answer is awaited.
        let mut answer = String::new();
        Patient::new(&mut stream, Some(ANSWER_LIMIT), tick).wait()?;
        stream.read_line(&mut answer)?;
        if !answer.starts_with("OK") {
            return Err(ErrorKind::PermissionDenied.into());
        }
        Ok(Bus { stream, serial: 0 })
    }

    /// One entry for each valid name, in order.
    pub fn list(&mut self, names: &[&str], tick: Tick) -> io::Result<Option<Vec<Listed>>> {
        let Some(mut reply) = self.call("ListUnitsByNames", &[Argument::Texts(names)], tick)? else {
            return Ok(None);
        };
        let listed = reply.records(|record| {
            let [id, _description, load_state, active_state, _sub_state, _follows, _path] = record.texts()?;
            let (_job, [_job_type, _job_path]) = (record.number()?, record.texts()?);
            Ok(Listed { id, load_state, active_state })
        });
        listed.map(Some)
    }

    pub fn file_state(&mut self, name: &str, tick: Tick) -> io::Result<Option<String>> {
        self.call("GetUnitFileState", &[Argument::Text(name)], tick)?
            .map(|mut reply| reply.text())
            .transpose()
    }

    /// One of the manager's own properties that is a text.
    pub fn property(&mut self, name: &str, tick: Tick) -> io::Result<Option<String>> {
        let reply =
            self.call_on(PROPERTIES, "Get", &[Argument::Text(MANAGER), Argument::Text(name)], tick)?;
        reply.map(|mut reply| reply.signature().and_then(|_| reply.text())).transpose()
    }

    /// Gives the links that it made.
    pub fn enable(&mut self, name: &str, force: bool, tick: Tick) -> io::Result<Option<Vec<String>>> {
        let arguments = [Argument::Texts(&[name]), Argument::Flag(false), Argument::Flag(force)];
        let Some(mut reply) = self.call("EnableUnitFiles", &arguments, tick)? else { return Ok(None) };
        let _has_install_section = reply.number()?;
        reply.links().map(Some)
    }

    /// Gives the links that it removed.
    pub fn disable(&mut self, name: &str, tick: Tick) -> io::Result<Option<Vec<String>>> {
        let reply =
            self.call("DisableUnitFiles", &[Argument::Texts(&[name]), Argument::Flag(false)], tick)?;
        reply.map(|mut reply| reply.links()).transpose()
    }

    /// Hangs up afterwards, which spares systemd announcing every unit again.
    pub fn reload(mut self, tick: Tick) -> io::Result<Option<()>> {
        Ok(self.call("Reload", &[], tick)?.map(drop))
    }

    /// Queues a job with `method`, such as `StartUnit`, and gives how it ended: `done`, `failed`, `timeout`...
    pub fn run_job(&mut self, method: &str, name: &str, tick: Tick) -> io::Result<Option<String>> {
        let Some(mut reply) = self.call(method, &[Argument::Text(name), Argument::Text("replace")], tick)?
        else {
            return Ok(None);
        };
        let job = reply.text()?;
        loop {
            let mut message = Message::read(&mut Patient::new(&mut self.stream, None, tick))?;
            if message.member == "JobRemoved" {
                let (_id, [path, _unit, result]) = (message.body.number()?, message.body.texts()?);
                if path == job {
                    return Ok(Some(result));
                }
            }
        }
    }

    fn call(&mut self, method: &str, arguments: &[Argument], tick: Tick) -> io::Result<Option<Decoder>> {
        self.call_on(MANAGER, method, arguments, tick)
    }

    fn call_on(
        &mut self,
        interface: &str,
        method: &str,
        arguments: &[Argument],
        tick: Tick,
    ) -> io::Result<Option<Decoder>> {
        self.serial += 1;
        self.stream.get_mut().write_all(&encode_call(self.serial, interface, method, arguments))?;
        let mut stream = Patient::new(&mut self.stream, Some(ANSWER_LIMIT), tick);
        loop {
            let message = Message::read(&mut stream)?;
            if message.answers == Some(self.serial) {
                return Ok((message.kind != ERROR).then_some(message.body));
            }
        }
    }
}

/// Reads on through the socket's short timeouts.
struct Patient<'s, 't> {
    stream: &'s mut BufReader<UnixStream>,
    deadline: Option<Instant>,
    tick: Tick<'t>,
}

impl<'s, 't> Patient<'s, 't> {
    fn new(stream: &'s mut BufReader<UnixStream>, limit: Option<Duration>, tick: Tick<'t>) -> Self {
        Patient { stream, deadline: limit.map(|limit| Instant::now() + limit), tick }
    }

    fn wait(&mut self) -> io::Result<()> {
        loop {
            (self.tick)()?;
            match self.stream.fill_buf() {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                other => return other.map(drop),
            }
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Patient<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait()?;
        self.stream.read(buffer)
    }
}

fn encode_call(serial: u32, interface: &str, method: &str, arguments: &[Argument]) -> Vec<u8> {
    let mut body = Encoder::default();
    let signature: String = arguments.iter().map(|argument| body.argument(*argument)).collect();
    let mut message = Encoder(vec![BYTE_ORDER, CALL, 0, 1]);
    message.number(body.0.len() as u32);
    message.number(serial);
    message.array(|fields| {
        fields.field(PATH_FIELD, "o").text("/org/freedesktop/systemd1");
        fields.field(INTERFACE_FIELD, "s").text(interface);
        fields.field(MEMBER_FIELD, "s").text(method);
        fields.field(SIGNATURE_FIELD, "g").signature(&signature);
    });
    message.align(8);
    [message.0, body.0].concat()
}

#[derive(Default)]
struct Encoder(Vec<u8>);

impl Encoder {
    fn align(&mut self, to: usize) {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
    }

    fn number(&mut self, number: u32) {
        self.align(4);
        self.0.extend(number.to_ne_bytes());
    }

    fn text(&mut self, text: &str) {
        self.number(text.len() as u32);
        self.0.extend(text.bytes().chain([0]));
    }

    fn signature(&mut self, signature: &str) {
        self.0.push(signature.len() as u8);
        self.0.extend(signature.bytes().chain([0]));
    }

    /// For items that need no padding before the first.
    fn array(&mut self, items: impl FnOnce(&mut Encoder)) {
        self.number(0);
        let start = self.0.len();
        items(self);
        let length = (self.0.len() - start) as u32;
        self.0[start - 4..start].copy_from_slice(&length.to_ne_bytes());
    }

    fn field(&mut self, code: u8, signature: &str) -> &mut Encoder {
        self.align(8);
        self.0.push(code);
        self.signature(signature);
        self
    }

    /// Gives its signature.
    fn argument(&mut self, argument: Argument) -> &'static str {
        match argument {
            Argument::Text(text) => {
                self.text(text);
                "s"
            }
            Argument::Texts(texts) => {
                self.array(|items| texts.iter().for_each(|text| items.text(text)));
                "as"
            }
            Argument::Flag(flag) => {
                self.number(flag.into());
                "b"
            }
        }
    }
}

struct Message {
    kind: u8,
    member: String,
    /// The serial number of a call.
    answers: Option<u32>,
    body: Decoder,
}

impl Message {
    fn read(stream: &mut impl Read) -> io::Result<Message> {
        let mut decoder = Decoder { bytes: vec![0; 16], position: 4 };
        stream.read_exact(&mut decoder.bytes)?;
        let [body_length, _serial, fields_length] = [decoder.number()?, decoder.number()?, decoder.number()?];
        let length = (16 + u64::from(fields_length)).next_multiple_of(8) + u64::from(body_length);
        if decoder.bytes[0] != BYTE_ORDER || length > MAX_MESSAGE_BYTES as u64 {
            return Err(ErrorKind::InvalidData.into());
        }
        decoder.bytes.resize(length as usize, 0);
        stream.read_exact(&mut decoder.bytes[16..])?;

        let (kind, mut member, mut answers) = (decoder.bytes[1], String::new(), None);
        decoder.position = 12;
        decoder.records(|field| {
            match (field.take(1)?[0], field.signature()?.as_str()) {
                (MEMBER_FIELD, "s") => member = field.text()?,
                (REPLY_SERIAL_FIELD, "u") => answers = Some(field.number()?),
                (_, "s" | "o") => _ = field.text()?,
                (_, "u") => _ = field.number()?,
                (_, "g") => _ = field.signature()?,
                _ => return Err(ErrorKind::InvalidData.into()),
            }
            Ok(())
        })?;
        decoder.align(8);
        Ok(Message { kind, member, answers, body: decoder })
    }
}

struct Decoder {
    bytes: Vec<u8>,
    position: usize,
}

impl Decoder {
    fn align(&mut self, to: usize) {
        self.position = self.position.next_multiple_of(to);
    }

    fn take(&mut self, length: usize) -> io::Result<&[u8]> {
        let taken = self.bytes.get(self.position..).and_then(|rest| rest.get(..length));
        let taken = taken.ok_or(ErrorKind::InvalidData)?;
        self.position += length;
        Ok(taken)
    }

    fn number(&mut self) -> io::Result<u32> {
        self.align(4);
        let mut bytes = [0; 4];
        bytes.copy_from_slice(self.take(4)?);
        Ok(u32::from_ne_bytes(bytes))
    }

    fn terminated(&mut self, length: usize) -> io::Result<String> {
        let text = String::from_utf8_lossy(self.take(length)?).into_owned();
        self.take(1)?;
        Ok(text)
    }

    fn text(&mut self) -> io::Result<String> {
        let length = self.number()?;
        self.terminated(length as usize)
    }

    fn texts<const N: usize>(&mut self) -> io::Result<[String; N]> {
        let mut texts = [const { String::new() }; N];
        for text in &mut texts {
            *text = self.text()?;
        }
        Ok(texts)
    }

    fn signature(&mut self) -> io::Result<String> {
        let length = self.take(1)?[0];
        self.terminated(length.into())
    }

    /// An array of structures.
    fn records<T>(&mut self, mut read: impl FnMut(&mut Decoder) -> io::Result<T>) -> io::Result<Vec<T>> {
        let length = self.number()? as usize;
        self.align(8);
        let end = self.position.saturating_add(length);
        let mut records = Vec::new();
        while self.position < end {
            self.align(8);
            records.push(read(self)?);
        }
        Ok(records)
    }

    fn links(&mut self) -> io::Result<Vec<String>> {
        self.records(|change| change.texts().map(|[_kind, link, _target]| link))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call() -> Vec<u8> {
        encode_call(7, MANAGER, "StartUnit", &[Argument::Text("é.timer"), Argument::Flag(true)])
    }

    #[test]
    fn a_message_reads_back() {
        let mut message = Message::read(&mut call().as_slice()).unwrap();
        assert_eq!((message.kind, message.member.as_str(), message.answers), (CALL, "StartUnit", None));
        assert_eq!((message.body.text().unwrap().as_str(), message.body.number().unwrap()), ("é.timer", 1));
        assert!(message.body.number().is_err());
    }

    #[test]
    fn a_message_that_is_cut_short_or_too_long_is_an_error() {
        let mut bytes = call();
        for length in 0..bytes.len() {
            assert!(Message::read(&mut &bytes[..length]).is_err(), "{length}");
        }
        bytes[4..8].fill(0xff);
        assert_eq!(
            Message::read(&mut bytes.as_slice()).err().map(|e| e.kind()),
            Some(ErrorKind::InvalidData)
        );
    }
}
