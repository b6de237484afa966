//! What `ReAct` and the code modules have in common.

use crate::error::Result;
use crate::tool::Runner;
use crate::util::options::check_nonzero;

/// The tool or function through which an answer is given. Its arguments are the output's fields.
pub(super) const SUBMIT: &str = "submit";

/// Refuses limits under which an agent could only guess.
pub(super) fn check_limits(max_iters: usize, runner: &Runner) -> Result<()> {
    check_nonzero("max_iters", max_iters)?;
    runner.check()
}

/// Makes a module, with the options of `Predict`, of a type that has an `asker`, `rules` and a
/// `kit`. Each call is a `$run`, and `$predictor` names the predictor.
macro_rules! agent_module {
    ($module:ident, $run:ident, $predictor:literal) => {
        const _: () = {
            use std::fmt;

            use $crate::adapter::{check_input, with_embedded_demos};
            use $crate::program::field_path;
            use $crate::{Context, Lm, Module, Parameters, Predictor, Request};

            impl<S: Signature> $module<S> {
                $crate::predict::options::predict_options!();

                fn checked_input(&self, input: &S::Input) -> Result<String> {
                    self.kit.check()?;
                    check_input(&self.kit.shape.input, input, self.asker.typed)
                }

                fn first_request<'a>(
                    &'a self,
                    cx: &'a Context,
                    input: &S::Input,
                ) -> Result<(Request, &'a Lm)> {
                    let lm = self.asker.model(cx, 0).unwrap_or(cx.lm());
                    let json = self.checked_input(input)?;
                    let request = $run::<()>::new(&self.asker, &self.kit, cx, json).request(lm)?.0;
                    Ok((std::sync::Arc::unwrap_or_clone(request), lm))
                }
            }

            impl<S: Signature> Module for $module<S> {
                type Input = S::Input;
                type Output = S::Output;

                fn module_kind(&self) -> $crate::ModuleKind {
                    $crate::ModuleKind::Agent
                }

                async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
                    let judge = |json: &str| {
                        let output = $crate::schema::deserialize(json)?;
                        self.rules.judge(&input, &output).map(|missed| (output, missed))
                    };
                    let json = self.checked_input(&input)?;
                    let own = with_embedded_demos(&self.asker.predictor, cx, &json).await?;
                    let cx = own.as_ref().unwrap_or(cx);
                    $run::new(&self.asker, &self.kit, cx, json).finish(&judge).await
                }
            }

            impl<S: Signature> Parameters for $module<S> {
                fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor)) {
                    self.asker.predictor.visit(&field_path(path, $predictor), visit);
                    self.kit.tools.visit(&field_path(path, "tools"), visit);
                }

                fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor)) {
                    self.asker.predictor.visit_mut(&field_path(path, $predictor), visit);
                    self.kit.tools.visit_mut(&field_path(path, "tools"), visit);
                }
            }

            impl<S: Signature> Clone for $module<S> {
                fn clone(&self) -> Self {
                    let Self { asker, rules, kit } = self;
                    Self { asker: asker.clone(), rules: rules.clone(), kit: kit.clone() }
                }
            }

            impl<S: Signature> fmt::Debug for $module<S> {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.debug_struct(stringify!($module))
                        .field("signature", &self.kit.shape.name)
                        .field("tools", &self.kit.tools)
                        .field("max_iters", &self.kit.max_iters)
                        .finish_non_exhaustive()
                }
            }
        };
    };
}
pub(super) use agent_module;
