//! Between strings and bytes.

use aplomb_pytext::Encoding;

use super::{ScalarMethod, plain};
use crate::filters::encoding::encoding_named;
use crate::filters::input::{Optional, expected};
use crate::{Args, Error, Result, Value};

pub fn find(name: &str) -> Option<ScalarMethod> {
    Some(match name {
        "decode" => decode,
        "hex" => |value, args| plain(args, hex::encode(bytes(value)?)),
        _ => return None,
    })
}

fn bytes(value: &Value) -> Result<&[u8]> {
    match value {
        Value::Bytes(bytes) => Ok(bytes),
        _ => Err(expected("bytes", value)),
    }
}

/// The encoding, and what stands for a part that does not fit it. With nothing, such a part is an error.
fn codec(args: Args, replacement: &'static str) -> Result<(Encoding, Option<&'static str>)> {
    let [encoding, errors] = args.bind(["encoding", "errors"])?;
    let handlers = [("strict", None), ("ignore", Some("")), ("replace", Some(replacement))];
    Ok((encoding_named(encoding)?, errors.one_of("`errors`", &handlers)?))
}

pub fn encode(text: &str, args: Args) -> Result<Value> {
    let (encoding, substitute) = codec(args, "?")?;
    let substituted = |substitute: &str| {
        let pieces = text.split_inclusive(|_| true);
        let fitting =
            pieces.map(|piece| if encoding.encode_strictly(piece).is_some() { piece } else { substitute });
        Some(encoding.encode_strictly(&fitting.collect::<String>())?.into_owned().into())
    };
    let encoded = encoding.encode_strictly(text).or_else(|| substituted(substitute?));
    encoded
        .map(|bytes| Value::Bytes(bytes.into()))
        .ok_or_else(|| Error::invalid("the text does not fit the encoding"))
}

fn decode(value: &Value, args: Args) -> Result<Value> {
    let (bytes, (encoding, substitute)) = (bytes(value)?, codec(args, "\u{fffd}")?);
    let substituted = |substitute: &str| match encoding {
        Encoding::Utf8 { .. } => {
            let chunks = bytes.utf8_chunks();
            Some(
                chunks
                    .flat_map(|chunk| {
                        [chunk.valid(), if chunk.invalid().is_empty() { "" } else { substitute }]
                    })
                    .collect(),
            )
        }
        Encoding::Ascii | Encoding::Latin { .. } => Some(
            bytes
                .chunks(1)
                .map(|byte| encoding.decode_strictly(byte).unwrap_or_else(|| substitute.to_owned()))
                .collect(),
        ),
        Encoding::Utf16 { .. } => None,
    };
    let decoded = encoding.decode_strictly(bytes).or_else(|| substituted(substitute?));
    decoded.map(Value::from).ok_or_else(|| Error::invalid("the bytes are not text in that encoding"))
}
