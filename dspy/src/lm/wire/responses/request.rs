use crate::error::Result;
use crate::lm::wire::format::WireRequest;
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::parts::{
    attachments, has_content, media_url, result_text, role_name, tool_calls, tool_results,
};
use crate::lm::{Media, MediaKind, MediaSource, Message, Part, ToolChoice, ToolSpec};

pub(super) fn body<'a>(call: &WireRequest<'a>) -> Result<Json<'a>> {
    let WireRequest { target, request, stream } = *call;
    let settings = &request.settings;
    let mut input = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        add_items(call, message, &mut input);
    }
    Ok(object! {
        "model": &target.model,
        "input": input,
        "store": false,
        "text": call.schema()?.map(|schema| object! {
            "format": object! { "type": "json_schema", "name": "output", "strict": true, "schema": schema },
        }),
        "tools": request.tools.iter().map(|tool| function(call, tool)).collect::<Json>().or_unset(),
        "tool_choice": (!request.tools.is_empty()).then(|| tool_choice(&request.tool_choice)),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_output_tokens": settings.max_tokens,
        "reasoning": settings.reasoning.map(|level| object! { "effort": level.effort("xhigh") }),
        "stream": stream.then_some(true),
    })
}

fn function<'a>(call: &WireRequest<'a>, tool: &'a ToolSpec) -> Json<'a> {
    let (parameters, strict) = call.parameters(tool);
    object! {
        "type": "function",
        "name": &tool.name,
        "description": &tool.description,
        "parameters": parameters,
        "strict": strict,
    }
}

fn tool_choice(choice: &ToolChoice) -> Json<'_> {
    match choice {
        ToolChoice::Auto => Json::Unset,
        ToolChoice::Required => "required".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Named(name) => object! { "type": "function", "name": name },
    }
}

fn add_items<'a>(call: &WireRequest<'a>, message: &'a Message, input: &mut Vec<Json<'a>>) {
    if let Some(raw) = call.raw(message) {
        return input.extend(Json::items(raw));
    }
    input.extend(tool_results(message).map(|result| {
        object! { "type": "function_call_output", "call_id": &result.id, "output": result_text(result) }
    }));
    if has_content(message) {
        let role = role_name(message.role);
        input.push(object! { "type": "message", "role": role, "content": content(message) });
    }
    input.extend(tool_calls(message).map(|call| {
        object! {
            "type": "function_call",
            "call_id": &call.id,
            "name": &call.name,
            "arguments": &call.arguments,
        }
    }));
}

fn content(message: &Message) -> Json<'_> {
    if attachments(message).next().is_none() {
        return message.text().into();
    }
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(object! { "type": "input_text", "text": text }),
        Part::Media(media) => Some(attachment(media)),
        Part::ToolCall(_) | Part::ToolResult(_) => None,
    });
    parts.collect()
}

fn attachment(media: &Media) -> Json<'_> {
    let url = media_url(media);
    match (media.kind, &media.source) {
        (MediaKind::Image, _) => {
            object! { "type": "input_image", "image_url": url, "detail": "auto" }
        }
        (_, MediaSource::Url(_)) => object! { "type": "input_file", "file_url": url },
        _ => object! { "type": "input_file", "filename": "document.pdf", "file_data": url },
    }
}
