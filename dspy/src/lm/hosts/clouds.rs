//! Amazon Bedrock and Google Vertex AI, whose addresses depend on a region and a project.

use percent_encoding::{AsciiSet, utf8_percent_encode};

use super::quirks::{BodyEdit, ModelFilter};
use super::spec::{Api, HostSpec, Place, Variables};
use super::table::{ANTHROPIC, GEMINI};
use crate::http::framing::Framing;
use crate::http::secrets::RESERVED;
use crate::lm::wire::{anthropic, converse, gemini};
use crate::record::Enforcement;

const CLAUDE: ModelFilter = ModelFilter::Only(&["claude"]);
/// The Vertex location that leaves the choice of a region to Google.
const GLOBAL: &str = "global";
/// Vertex names a model's version after an `@`, which its SDKs do not escape.
const RESERVED_ON_VERTEX: &AsciiSet = &RESERVED.remove(b'@');

static CONVERSE: Api =
    Api { format: &converse::FORMAT, path: converse_path, framing: Framing::AwsEventStream };

static CONVERSE_WITH_CLAUDE: Api = Api { format: &converse::CLAUDE_FORMAT, ..CONVERSE };

pub(super) const BEDROCK_CLAUDE: HostSpec = HostSpec {
    prefix: "bedrock",
    models: CLAUDE,
    api: &CONVERSE_WITH_CLAUDE,
    base_url: bedrock_url,
    region: Some(Variables { names: &["AWS_REGION", "AWS_DEFAULT_REGION"], default: None }),
    key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
    key_header: "authorization",
    #[cfg(feature = "aws")]
    default_credentials: Some(|| Ok(crate::http::cloud::aws::default_credentials())),
    #[cfg(not(feature = "aws"))]
    default_credentials: Some(|| {
        Err("no key was given; set AWS_BEARER_TOKEN_BEDROCK, or add the crate's `aws` feature to \
             use AWS's default credentials")
    }),
    headers: &[],
    // These lists of models are those of pydantic-ai 2.85.
    takes_schema: ModelFilter::Except(&[
        "claude-3",
        "claude-opus-4-1",
        "-4-2025",
        "claude-fable-5",
    ]),
    may_be_self_hosted: false,
    seller: Some("aws"),
    ..ANTHROPIC
};

pub(super) const BEDROCK: HostSpec = HostSpec {
    models: ModelFilter::All,
    api: &CONVERSE,
    enforcement: Enforcement::Grammar,
    takes_schema: ModelFilter::Only(&[
        "amazon.ergo",
        "gemma-3-12b",
        "gemma-3-27b",
        "magistral-small",
        "minimax-m2",
        "ministral-3",
        "mistral-large-3",
        "moonshot",
        "nemotron-nano",
        "qwen3",
        "zai.",
    ]),
    forces_tools: ModelFilter::Only(&["amazon.nova", "moonshot", "xai.", "zai."]),
    // Many of these models refuse stop sequences.
    takes_stop: false,
    ..BEDROCK_CLAUDE
};

fn bedrock_url(place: &Place<'_>) -> Result<String, &'static str> {
    if let Some(url) = (place.env)("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") {
        return Ok(url);
    }
    let region = place.region.ok_or("set AWS_REGION, or call `region`")?;
    Ok(format!("https://bedrock-runtime.{region}.amazonaws.com"))
}

fn converse_path(place: &Place<'_>, stream: bool) -> String {
    let method = if stream { "converse-stream" } else { "converse" };
    format!("model/{}/{method}", utf8_percent_encode(place.model, RESERVED))
}

static VERTEX_GENERATE_CONTENT: Api = Api {
    format: &gemini::FORMAT,
    path: |place, stream| vertex_path(place, "google", gemini::method(stream)),
    framing: Framing::ServerSentEvents,
};

static RAW_PREDICT: Api = Api {
    format: &anthropic::FORMAT,
    path: |place, stream| {
        vertex_path(place, "anthropic", if stream { "streamRawPredict" } else { "rawPredict" })
    },
    framing: Framing::ServerSentEvents,
};

/// As `google-genai` 3.12 addresses it.
pub(super) const VERTEX_GEMINI: HostSpec = HostSpec {
    prefix: "vertex",
    api: &VERTEX_GENERATE_CONTENT,
    base_url: |place| Ok(format!("{}/v1beta1", vertex_origin(place))),
    region: Some(Variables { names: &["GOOGLE_CLOUD_LOCATION"], default: Some(GLOBAL) }),
    project: Some(Variables { names: &["GOOGLE_CLOUD_PROJECT"], default: None }),
    key_variables: &[],
    #[cfg(feature = "gcp")]
    default_credentials: Some(|| Ok(crate::http::cloud::gcp::default_credentials())),
    #[cfg(not(feature = "gcp"))]
    default_credentials: Some(|| {
        Err("no credentials were given; call `credentials`, or add the crate's `gcp` feature to \
             use Google's default credentials")
    }),
    has_embeddings: false,
    // A fixed region costs a tenth more for most models, which the price list does not say.
    listed_region: Some(GLOBAL),
    ..GEMINI
};

/// As `anthropic` 2.25 addresses it.
pub(super) const VERTEX_CLAUDE: HostSpec = HostSpec {
    models: CLAUDE,
    turn_format: Some("vertex-anthropic"),
    api: &RAW_PREDICT,
    base_url: |place| {
        Ok(place.variable_or("ANTHROPIC_VERTEX_BASE_URL", &format!("{}/v1", vertex_origin(place))))
    },
    region: Some(Variables {
        names: &["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"],
        default: Some(GLOBAL),
    }),
    project: Some(Variables {
        names: &["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"],
        default: None,
    }),
    key_header: "authorization",
    dialect: ANTHROPIC.dialect,
    tool_dialect: ANTHROPIC.tool_dialect,
    edits: &[
        BodyEdit::Remove("model"),
        // This is Vertex's name for the version that the `anthropic` prefix asks for.
        BodyEdit::Add { field: "anthropic_version", text: "vertex-2023-10-16" },
    ],
    ..VERTEX_GEMINI
};

fn vertex_origin(place: &Place<'_>) -> String {
    match place.region.unwrap_or(GLOBAL) {
        GLOBAL => "https://aiplatform.googleapis.com".into(),
        area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com"),
        region => format!("https://{region}-aiplatform.googleapis.com"),
    }
}

fn vertex_path(place: &Place<'_>, publisher: &str, method: &str) -> String {
    let project = utf8_percent_encode(place.project.unwrap_or_default(), RESERVED);
    let location = place.region.unwrap_or(GLOBAL);
    let model = utf8_percent_encode(place.model, RESERVED_ON_VERTEX);
    format!(
        "projects/{project}/locations/{location}/publishers/{publisher}/models/{model}:{method}"
    )
}
