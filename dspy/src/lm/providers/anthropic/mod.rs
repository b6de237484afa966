//! Anthropic's Messages API.

mod reply;
mod request;

use super::api::Api;

pub(super) static API: Api = Api {
    path: |_, _| "messages".into(),
    streams_lines: false,
    forces_tools: true,
    takes_seed: false,
    refuses: request::refuses,
    body: request::body,
    reader: || Box::<reply::Turn>::default(),
};
