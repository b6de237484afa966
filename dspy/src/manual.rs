//! The manual. Start with the [`tutorial`].

use dspy_macros::manual_page;

manual_page!("CHANGELOG.md");
manual_page!("docs/agents.md");
manual_page!("docs/architecture.md");
manual_page!("docs/code.md");
manual_page!("docs/confidence.md");
manual_page!("docs/context.md");
manual_page!("docs/contracts.md");
manual_page!("docs/data.md");
manual_page!("docs/decoding.md");
manual_page!("docs/defaults.md");
manual_page!("docs/durable-runs.md");
manual_page!("docs/embedded-model.md");
manual_page!("docs/evaluation.md");
manual_page!("docs/extraction.md");
manual_page!("docs/mcp.md");
manual_page!("docs/migrating.md");
manual_page!("docs/models.md");
manual_page!("docs/observability.md");
manual_page!("docs/optimizers.md");
manual_page!("docs/performance.md");
manual_page!("docs/production.md");
manual_page!("docs/programs.md");
manual_page!("docs/prompts.md");
manual_page!("docs/regression-gates.md");
manual_page!("docs/retrieval.md");
manual_page!("docs/saving.md");
manual_page!("docs/signatures.md");
manual_page!("docs/testing.md");
manual_page!("docs/tools.md");
manual_page!("docs/tutorial.md");
