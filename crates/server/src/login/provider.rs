//! OpenID Connect: the authorisation code flow, with PKCE.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aplomb_client::{is_loopback, tls};
use axum::http::{StatusCode, Uri};
use clap::Args;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreIdToken,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use super::cookies::Attempt;
use crate::failure::{Failure, Result};
use crate::input::require_name;

const PATIENCE: Duration = Duration::from_secs(10);
/// Anyone may begin to sign in, and a slow provider must not take every thread.
const AT_ONCE: usize = 16;

#[derive(Args)]
pub struct ProviderFlags {
    /// The OpenID Connect provider, such as https://id.example.org
    #[arg(long, env = "APLOMB_SERVER_OIDC_ISSUER", value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// This server's name there. Register URL/login/callback as its redirect address
    #[arg(long, env = "APLOMB_SERVER_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// A file with the client's secret, if the provider needs one
    #[arg(long, env = "APLOMB_SERVER_OIDC_SECRET_FILE", value_name = "FILE", requires = "oidc_issuer")]
    oidc_secret_file: Option<PathBuf>,
    /// Certificates to trust for the provider, in place of the system's
    #[arg(long, env = "APLOMB_SERVER_OIDC_CA", value_name = "FILE", requires = "oidc_issuer")]
    oidc_ca: Option<PathBuf>,
    /// What to ask for besides `openid`, parted by commas. Some providers need `groups`
    #[arg(
        long,
        env = "APLOMB_SERVER_OIDC_SCOPES",
        value_name = "NAMES",
        default_value = "email,profile",
        value_delimiter = ','
    )]
    oidc_scopes: Vec<String>,
    /// The claim that lists a person's groups
    #[arg(long, env = "APLOMB_SERVER_OIDC_GROUPS_CLAIM", value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,
}

pub struct Provider {
    party: Arc<Party>,
    turns: Arc<Semaphore>,
}

#[derive(Debug, PartialEq)]
pub struct Person {
    pub email: String,
    pub groups: Vec<String>,
}

/// This server, as the provider's client. Its calls block.
struct Party {
    issuer: IssuerUrl,
    id: ClientId,
    secret: Option<ClientSecret>,
    callback: RedirectUrl,
    scopes: Vec<Scope>,
    groups_claim: String,
    http: ureq::Agent,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type WholeToken =
    IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

fn is_protected(url: &Uri) -> bool {
    url.scheme_str() == Some("https") || url.scheme_str() == Some("http") && is_loopback(url)
}

/// Logs the whole cause, which may quote the provider, and tells the browser only `problem`.
fn because<E: Error>(status: StatusCode, problem: &'static str) -> impl Fn(E) -> Failure {
    move |error| {
        let causes = std::iter::successors(error.source(), |cause| (*cause).source());
        crate::log(causes.fold(format!("{problem}: {error}"), |line, cause| format!("{line}: {cause}")));
        Failure::new(status, format!("{problem}; the server's log has the cause"))
    }
}

fn unreachable<E: Error>(error: E) -> Failure {
    because(StatusCode::FAILED_DEPENDENCY, "the identity provider cannot be used now")(error)
}

fn untrusted<E: Error>(error: E) -> Failure {
    because(StatusCode::UNAUTHORIZED, "the identity provider's answer was not accepted")(error)
}

impl Provider {
    pub fn new(flags: &ProviderFlags, callback: String) -> Result<Option<Provider>> {
        let Some((issuer, id)) = flags.oidc_issuer.clone().zip(flags.oidc_client_id.clone()) else {
            return Ok(None);
        };
        let url = issuer.parse::<Uri>().unwrap_or_default();
        if !is_protected(&url) {
            return Err(Failure::invalid(
                "--oidc-issuer must begin with https://, or with http:// on loopback",
            ));
        }
        let mut http = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(PATIENCE))
            .tls_config(tls::trusting(flags.oidc_ca.as_deref())?);
        if is_loopback(&url) {
            http = http.proxy(None);
        }
        let secret = flags.oidc_secret_file.as_deref().map(aplomb_client::Access::line_in).transpose()?;
        let party = Party {
            issuer: IssuerUrl::new(issuer)
                .map_err(|error| Failure::invalid(format!("--oidc-issuer: {error}")))?,
            id: ClientId::new(id),
            secret: secret.map(ClientSecret::new),
            callback: RedirectUrl::new(callback).map_err(Failure::invalid)?,
            scopes: flags.oidc_scopes.iter().cloned().map(Scope::new).collect(),
            groups_claim: flags.oidc_groups_claim.clone(),
            http: http.build().into(),
        };
        Ok(Some(Provider { party: Arc::new(party), turns: Arc::new(Semaphore::new(AT_ONCE)) }))
    }

    /// Where to send the browser.
    pub async fn address_for(&self, attempt: Attempt) -> Result<String> {
        self.aside(move |party| party.address_for(&attempt)).await
    }

    pub async fn person_for(&self, attempt: Attempt, code: String) -> Result<Person> {
        self.aside(move |party| person_in(&party.claims_for(&attempt, code)?, &party.groups_claim)).await
    }

    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Party) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (party, turn) = (self.party.clone(), self.turns.clone().acquire_owned().await);
        let done = tokio::task::spawn_blocking(move || (work(&party), turn)).await;
        done.map_err(Failure::internal)?.0
    }
}

impl Party {
    fn fetch(&self, request: HttpRequest) -> Result<HttpResponse, ureq::Error> {
        if !is_protected(request.uri()) {
            return Err(ureq::Error::RequireHttpsOnly(request.uri().to_string()));
        }
        let (head, body) = request.into_parts();
        let answer = if body.is_empty() {
            self.http.run(ureq::http::Request::from_parts(head, ()))
        } else {
            self.http.run(HttpRequest::from_parts(head, body))
        };
        let (head, mut body) = answer?.into_parts();
        Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
    }

    /// Read for each sign-in, so that new keys are known at once.
    fn discover(&self) -> Result<Client> {
        let found = CoreProviderMetadata::discover(&self.issuer, &|request| self.fetch(request));
        let found = found.map_err(unreachable)?;
        let takes_basic = found
            .token_endpoint_auth_methods_supported()
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        Ok(CoreClient::from_provider_metadata(found, self.id.clone(), self.secret.clone())
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(self.callback.clone()))
    }

    fn address_for(&self, attempt: &Attempt) -> Result<String> {
        let (state, nonce) = (CsrfToken::new(attempt.state()), Nonce::new(attempt.nonce()));
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(attempt.verifier()));
        let client = self.discover()?;
        let request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        Ok(request.add_scopes(self.scopes.clone()).set_pkce_challenge(challenge).url().0.into())
    }

    fn claims_for(&self, attempt: &Attempt, code: String) -> Result<Value> {
        let (client, http) = (self.discover()?, |request| self.fetch(request));
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(unreachable)?;
        let tokens = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier())).request(&http);
        let tokens = tokens.map_err(untrusted)?;
        let token = tokens.id_token().map(CoreIdToken::to_string).unwrap_or_default();
        let token = token.parse::<WholeToken>().map_err(untrusted)?;
        let verified = token.into_claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce()));
        let verified = verified.map_err(untrusted)?;
        let mut claims = json!(verified);

        // Some providers keep these out of the token.
        let is_thin = ["email_verified", &self.groups_claim].iter().any(|name| claims.get(name).is_none());
        let more = client.user_info(tokens.access_token().clone(), Some(verified.subject().clone()));
        if let (true, Ok(more)) = (is_thin, more) {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                more.request(&http).map_err(untrusted)?;
            let mut more = json!(more);
            // An address and the word that it is verified count only together.
            if claims.get("email_verified").is_none() {
                claims["email"] = more["email"].take();
                claims["email_verified"] = more["email_verified"].take();
            }
            if claims.get(&self.groups_claim).is_none() {
                claims[&self.groups_claim] = more[&self.groups_claim].take();
            }
        }
        Ok(claims)
    }
}

fn person_in(claims: &Value, groups_claim: &str) -> Result<Person> {
    // With a colon it could pass for a token or an agent in the audit log.
    let email = claims["email"].as_str().filter(|email| email.contains('@') && !email.contains(':'));
    let Some(email) = email.filter(|_| claims["email_verified"] == true) else {
        return Err(Failure::forbidden("the identity provider gave no verified email address for you"));
    };
    require_name("an email address", email)?;
    let groups = &claims[groups_claim];
    let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
    let groups = groups.iter().filter_map(Value::as_str).filter(|name| require_name("a group", name).is_ok());
    Ok(Person { email: email.to_ascii_lowercase(), groups: groups.map(str::to_owned).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_has_a_verified_address_and_any_groups() {
        for (email, verified, groups, expected) in [
            ("Ops@Example.org", json!(true), json!(["a", 1, "b\0"]), Some(vec!["a"])),
            ("ops@example.org", json!(true), json!("a"), Some(vec!["a"])),
            ("ops@example.org", json!(true), Value::Null, Some(vec![])),
            ("ops@example.org", json!(false), json!(["a"]), None),
            ("ops@example.org", Value::Null, json!(["a"]), None),
            ("token:ops@example.org", json!(true), Value::Null, None),
            ("server", json!(true), Value::Null, None),
        ] {
            let person =
                person_in(&json!({"email": email, "email_verified": verified, "teams": groups}), "teams");
            let expected = expected.map(|groups| Person {
                email: "ops@example.org".into(),
                groups: groups.into_iter().map(str::to_owned).collect(),
            });
            assert_eq!(person.ok(), expected, "{email} {verified}");
        }
    }
}
