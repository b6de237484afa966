//! The user's extra fields, which may change anything in a request but what a budget counts on.

use serde_json::{Value, json};

use super::json::patch;

/// Where servers take the limit on a reply: a field of the body, or of one object in it.
const REPLY_LIMITS: [&str; 10] = [
    "/max_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/max_new_tokens",
    "/n_predict",
    "/inferenceConfig/maxTokens",
    "/options/num_predict",
    "/generationConfig/maxOutputTokens",
    "/generationConfig/max_output_tokens",
    "/generation_config/max_output_tokens",
];

/// Where they take a number of replies, each of which is billed.
const REPLY_COUNTS: [&str; 6] = [
    "/n",
    "/best_of",
    "/n_cmpl",
    "/generationConfig/candidateCount",
    "/generationConfig/candidate_count",
    "/generation_config/candidate_count",
];

/// Merges the fields in. They may lower or rename the reply's `limit`, but not raise or remove it.
pub(super) fn merge(body: &mut Value, extra: &[(String, Value)], limit: Option<u32>) {
    let own_place = REPLY_LIMITS.into_iter().find(|place| body.pointer(place).is_some());
    extra.iter().for_each(|(field, value)| patch(body, field, value));
    let Some(limit) = limit else { return };
    let mut is_limited = false;
    for place in REPLY_LIMITS {
        let Some(given) = body.pointer_mut(place) else { continue };
        // To some servers, 0 and -1 mean no limit.
        if !given.as_u64().is_some_and(|tokens| (1..=limit.into()).contains(&tokens)) {
            *given = limit.into();
        }
        is_limited = true;
    }
    if let Some(place) = own_place.filter(|_| !is_limited) {
        match place[1..].split_once('/') {
            Some((object, field)) => patch(body, object, &json!({ field: limit })),
            None => patch(body, &place[1..], &limit.into()),
        }
    }
}

/// The field that asks for more than one reply, if one does.
pub(in crate::lm) fn several_replies(extra: &[(String, Value)]) -> Option<&'static str> {
    let mut body = json!({});
    merge(&mut body, extra, None);
    let is_several = |place: &&str| body.pointer(place).is_some_and(|count| count != 1);
    REPLY_COUNTS.into_iter().find(is_several)?.rsplit('/').next()
}
