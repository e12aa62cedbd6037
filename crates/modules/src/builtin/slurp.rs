use std::io::ErrorKind;
use std::path::PathBuf;

use aplomb_protocol::{Payload, fields};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::{Failure, Host, Module, Part, Plan, Result, params};

pub struct Slurp;

params! {
    pub struct Args {
        /// The file to read.
        src ["path"]: PathBuf,
        /// Return `content` in Base64. Otherwise the file must be UTF-8 text.
        armor: bool = "true",
    }
}

impl Module for Slurp {
    const NAME: &'static str = "slurp";
    const SUMMARY: &'static str = "Returns the content of a file.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = Vec<u8>;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Vec<u8>> {
        host.read(&args.src).map_err(|error| {
            let problem = match error.cause.kind() {
                ErrorKind::NotFound => "File not found",
                ErrorKind::PermissionDenied => "File is not readable",
                ErrorKind::IsADirectory => "Source is a directory and must be a file",
                _ => {
                    let failure = Failure::from(error);
                    return Failure {
                        message: format!("Unable to slurp file: {}", failure.message),
                        ..failure
                    };
                }
            };
            let lacks = error.cause.kind() == ErrorKind::NotFound;
            Failure { lacks, ..Failure::new(format!("{problem}: {}", args.src.display())) }
        })
    }

    fn plan(args: &Args, bytes: &Vec<u8>) -> Result<Plan> {
        let (content, encoding) = match args.armor {
            true => (BASE64_STANDARD.encode(bytes), "base64"),
            false => {
                let text =
                    str::from_utf8(bytes).map_err(Failure::cannot("return without armor", &args.src))?;
                (text.to_owned(), "utf-8")
            }
        };
        Ok(Plan::returning(fields! { "content" => content, "source" => &*args.src, "encoding" => encoding }))
    }
}
