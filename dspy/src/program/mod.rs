//! What programs are made of.
//!
//! A [`Module`] is Rust code around model calls, and calling it gives a [`Prediction`]. Its
//! [`Parameters`] are the [`State`] that optimizers tune and that a save holds.

mod advice;
mod attachment;
mod batch;
mod boxed;
mod call;
mod checked;
mod choice;
mod data_row;
mod example;
pub(crate) mod heads;
mod history;
mod hooks;
mod in_order;
pub(crate) mod learned;
mod module;
mod nearest;
mod overlay;
mod parameters;
pub(crate) mod partial;
mod pause;
mod pipeline;
mod prediction;
mod predictor;
pub(crate) mod rules;
mod save;
mod shared;
mod signature;
mod state;
mod update;
mod walk;

pub use attachment::{Audio, Document, Image};
pub use batch::Batch;
pub use boxed::BoxModule;
pub use checked::Checked;
pub use choice::{Choice, OnlyChoices, OutputOf};
pub use data_row::DataRow;
#[cfg(feature = "data")]
pub(crate) use data_row::ROW_HEADER;
pub use example::{Example, ExampleOf};
pub use history::History;
pub(crate) use history::HistoryTurn;
pub use hooks::{After, Around, Before};
pub(crate) use in_order::{DEFAULT_CONCURRENCY, InOrder};
pub use module::{Module, ModuleKind};
pub use nearest::Nearest;
pub(crate) use overlay::{ByPredictor, PredictorKey, UnlistedPredictors};
pub use parameters::Parameters;
pub(crate) use parameters::{all_predictors, delegate_parameters, field_path};
pub use partial::{HasPartial, PartialItem, PartialUpdate};
pub use pause::{PausedRun, RunOutcome};
pub use pipeline::Pipeline;
pub use prediction::Prediction;
pub use predictor::Predictor;
pub(crate) use predictor::Shape;
pub use save::{Change, Changed, Diff};
pub(crate) use save::{changed_lines, demo_misfits};
pub use signature::{ContractStruct, Signature};
pub use state::{DataFormat, Demo, Format, SchemaFormat, State, Tuning};
pub use update::Update;
pub(crate) use walk::{Visit, VisitMut, holds_none};
