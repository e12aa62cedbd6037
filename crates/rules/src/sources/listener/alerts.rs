//! Makes an event of each alert in a notification from Alertmanager.

use aplomb_template::{Dict, Result, Text, Value, dict};

use crate::event::dig;
use crate::rulebook::Options;

pub const KEYS: &[&str] =
    &["data_alerts_path", "data_host_path", "data_path_separator", "skip_original_data"];

pub struct Alerts {
    alerts_path: Text,
    host_path: Text,
    separator: Text,
    pub keeps_original: bool,
}

impl Alerts {
    pub fn read(options: &Options) -> Result<Alerts> {
        let text = |key, default: &str| options.text(key).map(|text| text.unwrap_or_else(|| default.into()));
        Ok(Alerts {
            alerts_path: text("data_alerts_path", "alerts")?,
            host_path: text("data_host_path", "labels.instance")?,
            separator: text("data_path_separator", ".")?,
            keeps_original: !options.flag("skip_original_data")?.unwrap_or(false),
        })
    }

    fn find<'v>(&self, value: &'v Value, path: &str) -> Option<&'v Value> {
        if path.is_empty() { Some(value) } else { dig(value, path.split(self.separator.as_str())) }
    }

    pub fn of<'v>(&self, payload: &'v Value) -> &'v [Value] {
        self.find(payload, &self.alerts_path).map(items).unwrap_or_default()
    }

    /// An alert that names no host gets an empty list, and so runs nothing rather than everywhere.
    pub fn event(&self, alert: &Value, mut meta: Dict) -> Dict {
        if !self.host_path.is_empty() {
            let instances = self.find(alert, &self.host_path).map(items).unwrap_or_default();
            meta.insert(
                "hosts".into(),
                instances.iter().filter_map(Value::as_str).map(without_port).collect(),
            );
        }
        dict! { "alert" => alert.clone(), "meta" => meta }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_list().unwrap_or(std::slice::from_ref(value))
}

fn without_port(instance: &str) -> &str {
    match (instance.strip_prefix('[').and_then(|rest| rest.split_once("]:")), instance.split_once(':')) {
        (Some((address, _)), _) => address,
        (_, Some((host, port))) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => instance,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn takes_the_port_off_an_instance() {
        for (instance, host) in
            [("web1:9100", "web1"), ("web1", "web1"), ("[fd00::1]:9100", "fd00::1"), ("fd00::1", "fd00::1")]
        {
            assert_eq!(super::without_port(instance), host);
        }
    }
}
