//! Who asks.

use aplomb_template::{Error, Result};

pub enum Login {
    /// `id` is `USER@REALM!NAME`.
    Token {
        id: String,
        secret: String,
    },
    Password {
        user: String,
        password: String,
    },
}

impl Login {
    /// From the options of an inventory file. A password outranks a token.
    pub fn of_options(option: impl Fn(&str) -> Result<Option<String>>) -> Result<Login> {
        let user = option("user")?.ok_or_else(|| Error::invalid("there is no `user`, nor PROXMOX_USER"))?;
        if let Some(password) = option("password")? {
            return Ok(Login::Password { user, password });
        }
        match (option("token_id")?, option("token_secret")?) {
            (Some(name), Some(secret)) => Ok(Login::Token { id: format!("{user}!{name}"), secret }),
            _ => Err(Error::invalid("there is no `password`, nor both `token_id` and `token_secret`")
                .with_hint(
                    "their variables are PROXMOX_PASSWORD, PROXMOX_TOKEN_ID and PROXMOX_TOKEN_SECRET",
                )),
        }
    }

    /// From the variables of the bpg provider, of the Telmate provider, or of the inventory plugin.
    pub fn of_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Login> {
        let joined = variable("PROXMOX_VE_API_TOKEN");
        let bpg = joined.as_deref().and_then(|token| token.split_once('='));
        let bpg = bpg.map(|(id, secret)| (id.to_owned(), secret.to_owned()));
        match bpg.or_else(|| variable("PM_API_TOKEN_ID").zip(variable("PM_API_TOKEN_SECRET"))) {
            Some((id, secret)) => Ok(Login::Token { id, secret }),
            None => Login::of_options(|option| Ok(variable(&Login::variable_of(option)))),
        }
    }

    /// What stands in for an option that an inventory file lacks.
    pub fn variable_of(option: &str) -> String {
        format!("PROXMOX_{}", option.to_uppercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_variables_give_a_login() {
        for (variables, expected) in [
            ("PROXMOX_VE_API_TOKEN=a@pve!t=s", "token a@pve!t s"),
            ("PM_API_TOKEN_ID=a@pve!t PM_API_TOKEN_SECRET=s", "token a@pve!t s"),
            ("PROXMOX_USER=a@pve PROXMOX_TOKEN_ID=t PROXMOX_TOKEN_SECRET=s", "token a@pve!t s"),
            ("PROXMOX_USER=a@pve PROXMOX_PASSWORD=p", "password a@pve p"),
            ("PROXMOX_USER=a@pve PROXMOX_TOKEN_ID=t", "there is no `password`"),
            ("PM_API_TOKEN_ID=a@pve!t", "there is no `user`"),
        ] {
            let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
            let variable = |name: &str| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
            let found = match Login::of_variables(variable) {
                Ok(Login::Token { id, secret }) => format!("token {id} {secret}"),
                Ok(Login::Password { user, password }) => format!("password {user} {password}"),
                Err(error) => error.message().to_owned(),
            };
            assert!(found.starts_with(expected), "{variables}: {found}");
        }
    }
}
