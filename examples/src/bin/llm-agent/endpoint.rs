//! The OpenAI-compatible endpoint: its settings, its requests, and when to try one again.
//!
//! Messages are plain JSON, since each "compatible" server adds and omits fields of its own.

use std::time::{Duration, SystemTime};
use std::{collections::BTreeSet, env, net::IpAddr};

use acp_agent::{Error, ErrorKind, Result, Turn, v1::*};
use futures_util::{Stream, StreamExt};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{body, failure::Failure, secrets::Secrets};

pub(crate) const KEY_VARIABLE: &str = "OPENAI_API_KEY";

/// The id of the config option that picks the model.
pub(crate) const MODEL: &str = "model";

/// How long connecting may take, and listing the models. A slow answer is the user's to cancel.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The waits, in milliseconds, before each further try, unless the endpoint names its own.
const BACKOFF: [u64; 3] = [250, 1000, 2000];
/// The longest wait that the endpoint may ask for.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct Endpoint {
    http: reqwest::Client,
    url: Url,
    model: Option<String>,
    key: Secrets,
    /// The key, and whatever in the URL may be a token.
    secrets: Secrets,
}

impl Endpoint {
    pub(crate) fn from_env() -> Result<Self> {
        let url = variable("OPENAI_BASE_URL").unwrap_or("https://api.openai.com/v1".into());
        let url = Url::parse(&url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("OPENAI_BASE_URL must be a URL such as http://localhost:8080/v1")?;

        let mut headers = HeaderMap::new();
        for (name, header, prefix) in [
            (KEY_VARIABLE, AUTHORIZATION.as_str(), "Bearer "),
            ("OPENAI_ORG_ID", "openai-organization", ""),
            ("OPENAI_PROJECT_ID", "openai-project", ""),
        ] {
            let Some(value) = variable(name) else {
                continue;
            };
            let value = HeaderValue::try_from(format!("{prefix}{value}"));
            let value = value.map_err(|_| format!("{name} must be one line; copy it again"))?;
            headers.insert(header, value);
        }
        let mut http = reqwest::Client::builder().default_headers(headers);
        if is_loopback(&url) {
            // A proxy cannot reach this machine's loopback, and would be shown the key.
            http = http.no_proxy();
        }

        let key = variable(KEY_VARIABLE);
        let in_query = url.query_pairs().map(|(_, value)| value.into_owned());
        let in_url = [url.query(), url.password()].into_iter().flatten();
        let in_url = in_url.map(str::to_owned).chain(in_query);
        Ok(Self {
            http: http.connect_timeout(TIMEOUT).build()?,
            model: variable("OPENAI_MODEL"),
            key: Secrets::new(key.clone()),
            secrets: Secrets::new(key.into_iter().chain(in_url)),
            url,
        })
    }

    pub(crate) fn key(&self) -> &Secrets {
        &self.key
    }

    /// Fails if the endpoint refuses the key. Any other trouble shows at the first prompt.
    pub(crate) async fn check_key(&self) -> Result<()> {
        match self.models().await {
            Err(error) if error.kind() == ErrorKind::AuthRequired => Err(error),
            _ => Ok(()),
        }
    }

    /// Offers `OPENAI_MODEL` and whatever the endpoint lists. Not every endpoint has a list.
    pub(crate) async fn model_option(&self) -> Result<SessionConfigOption> {
        let (current, mut models) = match (&self.model, self.models().await) {
            (Some(model), listed) => (model.clone(), listed.unwrap_or_default()),
            (None, Err(error)) => return Err(error),
            (None, Ok(listed)) => match listed.first() {
                Some(only) if listed.len() == 1 => (only.clone(), listed),
                _ => return Err(Error::failed("Set OPENAI_MODEL to the model to start with")),
            },
        };
        models.insert(current.clone());
        let choice = |id: String| SessionConfigSelectOption::new(id.clone(), id);
        let choices = Vec::from_iter(models.into_iter().map(choice));
        let option = SessionConfigOption::select(MODEL, "Model", current, choices);
        Ok(option.category(SessionConfigOptionCategory::Model))
    }

    async fn models(&self) -> Result<BTreeSet<String>> {
        let list = async {
            let response = self.send(self.http.get(self.route("models"))).await;
            let response = response.map_err(|(failure, _)| failure)?;
            body::json(response).await
        };
        let list = timeout(TIMEOUT, list).await;
        let list = list.map_err(|_| Error::failed("Cannot list the models; set OPENAI_MODEL"))?;
        let list = list.map_err(|failure| self.explain(&failure))?;
        let models = list["data"].as_array().into_iter().flatten();
        let ids = models.filter_map(|model| model["id"].as_str());
        Ok(ids.map(str::to_owned).collect())
    }

    /// Streams a chat completion's chunks. Dropping the future or the stream ends the request.
    pub(crate) async fn complete(
        &self,
        turn: &Turn,
        request: &Value,
    ) -> Result<impl Stream<Item = Result<Value, Failure>> + Unpin + use<>, Failure> {
        let mut backoff = BACKOFF.into_iter().map(Duration::from_millis);
        let response = loop {
            let post = self.http.post(self.route("chat/completions")).json(request);
            let (failure, asked) = match self.send(post).await {
                Ok(response) => break response,
                Err(refusal) => refusal,
            };
            let wait = match backoff.next().filter(|_| failure.may_pass()) {
                Some(usual) => asked.unwrap_or(usual),
                None => return Err(failure),
            };
            if wait > MAX_WAIT {
                return Err(Failure::Later(wait, failure.into()));
            }
            let notice = format!("{}. Trying again in {wait:.0?}", self.explain(&failure));
            // Not every client shows notices.
            let _ = turn.update(Notice::new(NoticeSeverity::Info, notice)).await;
            sleep(wait).await;
        };
        Ok(body::chunks(response).map(|chunk| match chunk {
            Ok(chunk) if !chunk["error"].is_null() => Err(Failure::Reported(chunk.to_string())),
            chunk => chunk,
        }))
    }

    /// A failure comes with the wait that the endpoint asks for.
    async fn send(&self, request: RequestBuilder) -> Result<Response, (Failure, Option<Duration>)> {
        let response = request.send().await;
        let response = response.map_err(|error| (Failure::Unreachable(error), None))?;
        let status: StatusCode = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let wait = retry_after(&response);
        Err((Failure::Status(status, body::start(response).await), wait))
    }

    /// The URL's query stays behind the route, as `?api-version=…` must.
    fn route(&self, route: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!(
            "{}/{route}",
            self.url.path().trim_end_matches('/')
        ));
        url
    }

    pub(crate) fn explain(&self, failure: &Failure) -> Error {
        failure.explain(&self.secrets)
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// The header is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = httpdate::parse_http_date(text).ok()?;
    date.duration_since(SystemTime::now()).ok()
}
