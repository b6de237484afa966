//! What programs are made of: signatures, modules and their results.

mod attachment;
mod batch;
mod boxed;
mod checked;
mod example;
mod history;
mod hooks;
mod in_order;
mod module;
mod parameters;
mod pipeline;
mod prediction;
mod predictor;
pub(crate) mod rules;
mod signature;
mod update;
mod walk;

pub use attachment::{Audio, Document, Image};
pub use batch::Batch;
pub use boxed::BoxModule;
pub use checked::Checked;
pub use example::{Example, ExampleOf};
pub use history::History;
pub use hooks::{After, Around, Before};
pub(crate) use in_order::{DEFAULT_CONCURRENCY, InOrder};
pub use module::Module;
pub use parameters::Parameters;
pub(crate) use parameters::{delegate_parameters, field_path};
pub use pipeline::Pipeline;
pub use prediction::Prediction;
pub use predictor::Predictor;
pub(crate) use predictor::Shape;
pub use signature::{ContractStruct, Signature};
pub use update::Update;
