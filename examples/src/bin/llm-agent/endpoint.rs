//! The OpenAI-compatible endpoint: its settings, its requests, and errors that a user can act on.
//!
//! Messages are plain JSON, since each "compatible" server adds and omits fields of its own.

use std::{collections::BTreeSet, env, time::Duration};

use acp_agent::{Error, ErrorKind, Result, v1::*};
use async_openai::config::{OPENAI_API_BASE, OpenAIConfig};
use async_openai::error::{ApiError, ApiErrorResponse, OpenAIError};
use async_openai::middleware::{ReqwestService, retry::OpenAIRetryLayer};
use futures_util::{Stream, StreamExt};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use tower::ServiceBuilder;

use crate::secrets::Secrets;

pub(crate) const KEY_VARIABLE: &str = "OPENAI_API_KEY";
pub(crate) const KEY_GUIDANCE: &str =
    "Set OPENAI_API_KEY to a valid key in the agent's environment, then restart the agent";

/// The id of the config option that picks the model.
pub(crate) const MODEL: &str = "model";

/// How long connecting may take, and listing the models. A slow answer is the user's to cancel.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Endpoint {
    client: async_openai::Client<OpenAIConfig>,
    model: Option<String>,
    key: Secrets,
}

impl Endpoint {
    pub(crate) fn from_env() -> Result<Self> {
        let variable = |name| env::var(name).ok().map(|value| value.trim().to_owned());
        let url = variable("OPENAI_BASE_URL").unwrap_or(OPENAI_API_BASE.to_owned());
        if !reqwest::Url::parse(&url).is_ok_and(|url| url.has_host()) {
            return Err("OPENAI_BASE_URL must be a URL such as http://localhost:8080/v1".into());
        }
        let key = variable(KEY_VARIABLE).unwrap_or_default();
        if key.contains(char::is_control) {
            return Err("OPENAI_API_KEY must be one line; copy the key again".into());
        }
        let config = OpenAIConfig::new()
            .with_api_base(url.trim_end_matches('/'))
            .with_api_key(&key);

        // This fails only if the process has a TLS provider already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is light"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .connect_timeout(TIMEOUT)
            .build()?;
        let service = ServiceBuilder::new()
            .and_then(keep_status)
            .layer(OpenAIRetryLayer::default())
            .service(ReqwestService::new(http.clone()));
        Ok(Self {
            client: async_openai::Client::build(http, config).with_http_service(service),
            model: variable("OPENAI_MODEL").filter(|model| !model.is_empty()),
            key: Secrets::new([key.as_str()]),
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
        let list = tokio::time::timeout(TIMEOUT, self.client.models().list_byot::<Value>()).await;
        let list = list.map_err(|_| self.failure("Cannot list the models; set OPENAI_MODEL"))?;
        let list = list.map_err(|error| self.explain(error))?;
        let models = list["data"].as_array().into_iter().flatten();
        let ids = models.filter_map(|model| model["id"].as_str());
        Ok(ids.map(str::to_owned).collect())
    }

    /// Streams a chat completion's chunks. Dropping the future or the stream ends the request.
    pub(crate) async fn complete(&self, body: Value) -> Result<impl Stream<Item = Result<Value>>> {
        let chunks = self.client.chat().create_stream_byot(body).await;
        let chunks = chunks.map_err(|error| self.explain(error))?;
        Ok(chunks.map(|chunk| {
            let chunk: Value = chunk.map_err(|error| self.explain(error))?;
            match &chunk["error"] {
                Value::Null => Ok(chunk),
                _ => Err(self.failure(&format!("The endpoint failed: {}", reason(&chunk)))),
            }
        }))
    }

    fn explain(&self, error: OpenAIError) -> Error {
        match error {
            OpenAIError::ApiError(response) => {
                let (status, body) = (response.status_code, response.api_error.message);
                if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                    // The body is left out, since it often quotes part of the key.
                    let refusal = format!("The endpoint refused the key ({status})");
                    return Error::auth_required(format!("{refusal}. {KEY_GUIDANCE}"));
                }
                let body = serde_json::from_str(&body).map_or(body, |json| reason(&json));
                self.failure(&format!("The endpoint answered {status}: {body}"))
            }
            OpenAIError::Reqwest(error) => {
                let causes =
                    std::iter::successors(std::error::Error::source(&error), |e| e.source());
                let cause = causes.last().unwrap_or(&error);
                let url = error.url().map_or("the endpoint", |url| url.as_str());
                self.failure(&format!(
                    "Cannot reach {url}: {cause}; check OPENAI_BASE_URL"
                ))
            }
            other => self.failure(&format!("Cannot read the endpoint's answer: {other}")),
        }
    }

    /// One short line, without the key.
    fn failure(&self, text: &str) -> Error {
        let text = self.key.hide(text).replace(char::is_control, " ");
        Error::failed(text.chars().take(300).collect::<String>())
    }
}

/// The library loses the status of an error that is not in OpenAI's exact shape, as llama.cpp's
/// and vLLM's are not.
async fn keep_status(response: Response) -> Result<Response, OpenAIError> {
    let status_code = response.status();
    if status_code.is_success() {
        return Ok(response);
    }
    let api_error = ApiError {
        message: response.text().await?,
        ..ApiError::default()
    };
    Err(OpenAIError::ApiError(ApiErrorResponse {
        status_code,
        api_error,
    }))
}

fn reason(body: &Value) -> String {
    let message = body["error"]["message"].as_str();
    message.map_or_else(|| body.to_string(), str::to_owned)
}
