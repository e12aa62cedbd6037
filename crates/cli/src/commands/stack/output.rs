//! `aplomb stack output`.

use aplomb_template::Error;
use clap::Args;

use super::{CommonFlags, the_one};
use crate::exit::Outcome;
use crate::view;

#[derive(Args)]
pub struct Output {
    /// A stack, or an instance such as app/prod
    #[arg(value_name = "NAME")]
    stack: String,
    /// Print this one alone, and a text without quotes
    #[arg(value_name = "OUTPUT")]
    output: Option<String>,
    /// Print sensitive values too
    #[arg(long)]
    show_sensitive: bool,
    #[command(flatten)]
    pub(super) common: CommonFlags,
}

impl Output {
    pub fn run(&self) -> Outcome {
        let estate = self.common.load(None)?;
        let instance = the_one(&estate, &self.stack)?;
        let never =
            || Error::invalid(format!("the outputs of `{}` are not known: it has no state", instance.name()));
        let mut outputs = instance.outputs()?.ok_or_else(never)?;
        if !self.show_sensitive {
            // A value can hold a secret of another stack, or a credential, and not be marked.
            let given = estate.learn_secrets(instance);
            for output in outputs.values_mut() {
                let text = output.value.to_string();
                output.sensitive |= view::masked(&text) != text.as_str() || given.contains(&output.value);
                output.value = if output.sensitive { serde_json::Value::Null } else { output.value.take() };
            }
        }
        if let Some(name) = &self.output {
            let absent = || {
                Error::invalid(format!("`{}` has no output `{name}`", instance.name()))
                    .suggesting(name, outputs.keys())
            };
            if outputs.get(name).ok_or_else(absent)?.sensitive && !self.show_sensitive {
                return Err(Error::invalid(format!("`{name}` is sensitive"))
                    .with_hint("--show-sensitive prints it")
                    .into());
            }
            outputs.retain(|other, _| other == name);
        }
        view::stack::lists::print_outputs(self.common.format, instance, &outputs, self.output.is_some());
        Ok(0)
    }
}
