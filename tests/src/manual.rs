//! Compiles and runs the code in the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    confidence: "docs/confidence.md",
    context: "docs/context.md",
    contracts: "docs/contracts.md",
    decoding: "docs/decoding.md",
    extraction: "docs/extraction.md",
    programs: "docs/programs.md",
    prompts: "docs/prompts.md",
    models: "docs/models.md",
    embedded_model: "docs/embedded-model.md",
    signatures: "docs/signatures.md",
    tools: "docs/tools.md",
    agents: "docs/agents.md",
    durable_runs: "docs/durable-runs.md",
    evaluation: "docs/evaluation.md",
    regression_gates: "docs/regression-gates.md",
    saving: "docs/saving.md",
    optimizers: "docs/optimizers.md",
    testing: "docs/testing.md",
    data: "docs/data.md",
    retrieval: "docs/retrieval.md",
    tutorial: "docs/tutorial.md",
}

#[cfg(feature = "code")]
pages! { code: "docs/code.md", }

#[cfg(feature = "mcp")]
pages! { mcp: "docs/mcp.md", }

#[cfg(feature = "otel")]
pages! { observability: "docs/observability.md", }

#[cfg(feature = "redis")]
pages! { production: "docs/production.md", }
