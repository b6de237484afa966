//! Leaves out the optional fields of a request once a server has refused them.
//!
//! Nothing tells beforehand whether a compatible server takes `chat_template_kwargs`, or whether an
//! OpenAI account may have reasoning summaries. A refused request is not billed, so it is tried.

use std::sync::atomic::Ordering;

use reqwest::Response;

use super::Endpoint;
use crate::error::{ErrorKind, Result};
use crate::lm::wire::{Target, WireRequest};

impl Endpoint {
    /// Posts the request, and posts it again without its optional fields if it is refused.
    pub(super) async fn post_as_accepted(&self, call: &WireRequest<'_>) -> Result<Response> {
        let mut refusal = None;
        if !self.refuses_optional_fields.load(Ordering::Relaxed) {
            match self.post(call).await {
                Err(error) if error.kind() == ErrorKind::BadRequest => refusal = Some(error),
                outcome => return outcome,
            }
        }
        let target = Target { sends_optional_fields: false, ..call.target.clone() };
        let plain = WireRequest { target: &target, ..*call };
        let encode =
            |call| (self.host.api.format.body)(call).and_then(|body| self.encode(body, None));
        if let Some(error) = refusal
            && encode(&plain)? == encode(call)?
        {
            return Err(error);
        }
        // Boxed, so that the usual path does not carry a second request's state.
        let response = Box::pin(self.post(&plain)).await?;
        self.refuses_optional_fields.store(true, Ordering::Relaxed);
        Ok(response)
    }
}
