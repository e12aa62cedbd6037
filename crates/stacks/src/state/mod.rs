//! A stack's state, its snapshots, and putting one back.

mod restore;
mod snapshot;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use aplomb_pytext::lock;
use aplomb_secrets::Masker;
use aplomb_template::{Error, Result};
use serde::Deserialize;
use serde_json::Value as Json;

pub use self::restore::{Consent, Restored};
pub(crate) use self::snapshot::own_key_file;
pub use self::snapshot::{Kept, Snapshot};
use crate::process::Purpose;
use crate::tofu::Tofu;
use crate::{Instance, stored};

const VERSION: u32 = 4;

pub type Outputs = BTreeMap<String, Output>;

pub struct State {
    pub lineage: String,
    pub serial: u64,
    /// Data sources too.
    pub objects: Vec<Object>,
    pub outputs: Outputs,
    /// As the program wrote it, secrets and all.
    pub(crate) text: String,
}

#[derive(Clone, Deserialize)]
pub struct Output {
    pub value: Json,
    #[serde(default)]
    pub sensitive: bool,
}

/// One instance of a resource.
pub struct Object {
    /// Such as `module.dns.proxmox_lxc.guest["a"]`.
    pub address: String,
    /// Else it is a data source.
    pub is_managed: bool,
    /// Such as `proxmox_lxc`.
    pub kind: String,
    /// In clear. The masker knows the sensitive ones.
    pub attributes: Json,
}

#[derive(Deserialize)]
struct Written {
    version: u32,
    lineage: String,
    serial: u64,
    #[serde(default)]
    outputs: Outputs,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    instances: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    index_key: Option<Json>,
    #[serde(default)]
    attributes: Json,
    #[serde(default)]
    sensitive_attributes: Vec<Vec<Json>>,
}

impl State {
    /// `None` for an empty text. The masker learns the sensitive values.
    pub fn parse(text: String, masker: &Masker) -> Result<Option<State>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let Written { version, lineage, serial, outputs, resources } = stored::parse(&text, "the state")?;
        if version != VERSION {
            return Err(Error::invalid(format!(
                "the state has version {version}, and Aplomb reads {VERSION}"
            )));
        }
        outputs.values().filter(|output| output.sensitive).for_each(|output| conceal(&output.value, masker));
        let mut objects = Vec::new();
        for Resource { module, mode, kind, name, instances } in resources {
            let is_managed = mode == "managed";
            let parts = [module.as_deref(), (!is_managed).then_some("data"), Some(&kind), Some(&name)];
            let start = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
            for Member { index_key, attributes, sensitive_attributes } in instances {
                sensitive_attributes.iter().for_each(|path| conceal(follow(&attributes, path), masker));
                let address = index_key.map_or_else(|| start.clone(), |key| format!("{start}[{key}]"));
                objects.push(Object { address, is_managed, kind: kind.clone(), attributes });
            }
        }
        // Some backends answer for a state that they do not have with a blank one.
        Ok((!lineage.is_empty()).then_some(State { lineage, serial, objects, outputs, text }))
    }

    pub fn managed(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| object.is_managed)
    }

    /// Nothing has been applied, or all has been destroyed.
    pub fn is_blank(&self) -> bool {
        self.objects.is_empty() && self.outputs.is_empty()
    }
}

/// An attribute that can have any type is stored beside its type.
fn untyped(value: &Json) -> &Json {
    let is_wrapped = value.as_object().is_some_and(|fields| fields.len() == 2 && fields.contains_key("type"));
    value.get("value").filter(|_| is_wrapped).unwrap_or(value)
}

/// As far as the path can be followed.
fn follow<'a>(mut value: &'a Json, path: &[Json]) -> &'a Json {
    for key in path.iter().map(|step| untyped(&step["value"])) {
        let inner = |outer: &'a Json| match key {
            Json::String(name) => outer.get(name),
            index => outer.get(usize::try_from(index.as_u64()?).ok()?),
        };
        let Some(inner) = inner(value).or_else(|| inner(untyped(value))) else { break };
        value = inner;
    }
    untyped(value)
}

pub(crate) fn each_leaf<'a>(value: &'a Json, visit: &mut impl FnMut(&'a Json)) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| each_leaf(item, visit)),
        Json::Object(fields) => fields.values().for_each(|field| each_leaf(field, visit)),
        leaf => visit(leaf),
    }
}

/// A text without its quotes, or a number.
pub(crate) fn plain(leaf: &Json) -> Option<String> {
    leaf.as_str().map(String::from).or_else(|| leaf.as_number().map(ToString::to_string))
}

pub(crate) fn conceal(value: &Json, masker: &Masker) {
    each_leaf(value, &mut |leaf| plain(leaf).iter().for_each(|text| masker.add(text)));
}

impl Instance {
    /// Read once, with the reading credentials. `None` if there is none, as for a Packer template.
    pub fn state(&self) -> Result<Option<Arc<State>>> {
        lock(&self.known_state).get_or_insert_with(|| self.read_state(Purpose::Compare)).clone()
    }

    /// After something may have written it.
    pub(crate) fn state_anew(&self, purpose: Purpose) -> Result<Option<Arc<State>>> {
        lock(&self.known_state).insert(self.read_state(purpose)).clone()
    }

    fn read_state(&self, purpose: Purpose) -> Result<Option<Arc<State>>> {
        if self.source()?.is_packer {
            return Ok(None);
        }
        let text = match self.state_file_for(purpose)?.map(|file| stored::read_if_there(&file)).transpose()? {
            Some(None) => String::new(),
            Some(Some(text)) if !is_encrypted(&text) => text,
            _ => Tofu::new(self, purpose, &self.own_inputs()?)?.pull()?,
        };
        Ok(State::parse(text, self.shared.masker())?.map(Arc::new))
    }

    /// Where a local backend keeps the state, whether or not it is there. `None` for any other backend.
    pub fn state_file(&self) -> Result<Option<PathBuf>> {
        if self.source()?.is_packer { Ok(None) } else { self.state_file_for(Purpose::Compare) }
    }

    /// The error for a sentence of [`Instance::loss`].
    pub(crate) fn lost(&self, loss: String) -> Error {
        Error::invalid(loss).with_hint(format!("`aplomb stack restore {}` puts it back", self.name()))
    }

    /// Those of its state or of its last build. `None` if it was never applied, and an error if its state is lost.
    pub fn outputs(&self) -> Result<Option<Outputs>> {
        if self.source()?.is_packer {
            return Ok(self.build_record()?.map(|record| record.outputs()));
        }
        let state = self.state()?;
        if let Some(loss) = self.loss(state.as_deref())? {
            return Err(self.lost(loss));
        }
        Ok(state.filter(|state| !state.is_blank()).map(|state| state.outputs.clone()))
    }
}

/// By OpenTofu, which alone can open it.
pub(crate) fn is_encrypted(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Head {
        #[serde(rename = "encrypted_data")]
        _data: serde::de::IgnoredAny,
    }
    text.contains("\"encrypted_data\"") && serde_json::from_str::<Head>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_the_programs_and_sensitive_values_are_learned() {
        let text = r#"{"version": 4, "serial": 7, "lineage": "l",
          "outputs": {"o": {"value": ["first secret"], "type": "x", "sensitive": true}},
          "resources": [
            {"module": "module.m[0]", "mode": "managed", "type": "t", "name": "n", "instances": [{"index_key": "a",
              "attributes": {"input": {"value": {"a": ["open text", "second secret"]}, "type": ["object"]}},
              "sensitive_attributes": [[{"type": "get_attr", "value": "input"}, {"type": "get_attr", "value": "a"},
                {"type": "index", "value": {"value": 1, "type": "number"}}]]}]},
            {"mode": "data", "type": "t", "name": "d", "instances": [{"attributes": {}}]}]}"#;
        let masker = Masker::new();
        let state = State::parse(text.into(), &masker).unwrap().unwrap();
        let addresses: Vec<&str> = state.objects.iter().map(|object| object.address.as_str()).collect();
        assert_eq!(addresses, [r#"module.m[0].t.n["a"]"#, "data.t.d"]);
        let mask = aplomb_secrets::MASK;
        assert_eq!(
            masker.mask("first secret, open text, second secret"),
            format!("{mask}, open text, {mask}")
        );
    }

    #[test]
    fn a_damaged_state_is_not_quoted() {
        let error = State::parse(r#"{"version": "a secret"}"#.into(), &Masker::new()).err().unwrap();
        assert_eq!(error.message(), "the state is damaged at line 1, column 22");
    }
}
