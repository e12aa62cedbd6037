//! JSON, laid out as SOPS does.

use super::{read_yaml, scalar};
use crate::fault::{Fault, Result};
use crate::sops::tree::{Kind, Node};

/// The YAML reader builds the tree, since it sees repeated keys and the digits of numbers.
pub fn read(text: &str) -> Result<Vec<Node>> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => read_yaml::documents(text, true),
        Err(_) if text.trim().is_empty() => Ok(Vec::new()),
        Err(error) => Err(Fault::new(format!("invalid JSON: {error}")).at(error.line())),
    }
}

pub fn write(document: &Node) -> Result<String> {
    let mut text = String::new();
    write_node(document, 0, &mut text)?;
    Ok(text + "\n")
}

fn write_node(node: &Node, depth: usize, out: &mut String) -> Result<()> {
    let (open, close) = match node {
        Node::Map(_) => ('{', '}'),
        Node::List(_) => ('[', ']'),
        scalar => return written(scalar).map(|text| out.push_str(&text)),
    };
    out.push(open);
    let mut separator = "\n";
    for (key, child) in node.entries() {
        out.extend([separator, &"\t".repeat(depth + 1)]);
        if open == '{' {
            out.extend([&quoted(key), ": "]);
        }
        write_node(child, depth + 1, out)?;
        separator = ",\n";
    }
    if separator != "\n" {
        out.extend(["\n", &"\t".repeat(depth)]);
    }
    out.push(close);
    Ok(())
}

fn written(node: &Node) -> Result<String> {
    let Node::Scalar(kind, _) = node else { return Ok("null".to_owned()) };
    let text = node.as_str().ok_or_else(|| Fault::new("JSON cannot hold bytes that are not UTF-8"))?;
    Ok(match (kind, text.parse::<f64>()) {
        (Kind::Float, Ok(number)) if !number.is_finite() => {
            return Err(Fault::new("JSON cannot hold a number that is not finite"));
        }
        (Kind::Float, Ok(number)) => scalar::float_text(number, -6..21, 1),
        (Kind::Int | Kind::Bool, _) => text.to_lowercase(),
        _ => quoted(text),
    })
}

fn quoted(text: &str) -> String {
    crate::splice::quoted(text).replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}
