//! Thinking settings for llama.cpp, vLLM and SGLang, where the model's chat template applies them.
//!
//! These servers accept the vendors' own fields for thinking, but many versions ignore them.

use super::format::WireRequest;
use super::json::{Json, object};
use crate::lm::{Effort, Reasoning, Thinking};

/// The `chat_template_kwargs` field. Templates with levels read an effort, and others a switch.
pub(super) fn arguments(call: &WireRequest<'_>) -> Json<'static> {
    let Some(reasoning) = setting(call) else { return Json::Unset };
    match call.target.rules.thinking {
        thinking @ Thinking::Efforts(_) => {
            let effort = thinking.effort(reasoning, Effort::High);
            object! { "reasoning_effort": effort.map(Effort::name) }
        }
        _ => {
            // The templates of Qwen and SmolLM3 read the first name, and those of Granite and
            // DeepSeek the second. A template ignores a name that it does not know.
            let is_on = reasoning.budget() > 0;
            object! { "enable_thinking": is_on, "thinking": is_on }
        }
    }
}

/// llama.cpp's `thinking_budget_tokens` field, after which it ends the thinking itself. That gives
/// the efforts a meaning where a template has only a switch, and stops a model that has none.
pub(super) fn budget(call: &WireRequest<'_>) -> Option<u32> {
    let reasoning = setting(call)?;
    let has_levels = matches!(call.target.rules.thinking, Thinking::Efforts(_));
    (!has_levels && reasoning != Reasoning::Max).then(|| reasoning.budget())
}

/// llama.cpp's `reasoning_budget_message` field, with which it closes the thinking when the budget
/// is spent. A model that is cut off without it often goes on thinking in its answer.
pub(super) fn budget_message(call: &WireRequest<'_>) -> Option<&'static str> {
    let message = "\n\nMy time to think is up, so I give my answer now.\n";
    budget(call).is_some_and(|tokens| tokens > 0).then_some(message)
}

fn setting(call: &WireRequest<'_>) -> Option<Reasoning> {
    let target = call.target;
    let reaches_template = target.may_be_self_hosted && target.rules.uses_chat_template;
    call.request.settings.reasoning.filter(|_| reaches_template && target.sends_optional_fields)
}
