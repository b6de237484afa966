//! The builder methods that [`Predict`](super::Predict) and its relatives share.

/// Writes them for a type that has an `Asker` and `Rules` at `self.$predict`.
macro_rules! predict_options {
    ($($predict:ident)?) => {
        $crate::program::rules::rule_methods!(S::Input, S::Output, $($predict.)?rules);

        /// Replaces the signature's instruction.
        #[must_use]
        pub fn instruction(mut self, instruction: impl Into<String>) -> Self {
            self.$($predict.)?asker.predictor.tuning_mut().instruction = instruction.into();
            self
        }

        /// Adds a worked example.
        #[must_use]
        pub fn demo(mut self, input: S::Input, output: S::Output) -> Self {
            let asker = &mut self.$($predict.)?asker;
            match $crate::Demo::new(&input, &output) {
                Ok(demo) => asker.predictor.tuning_mut().demos.push(demo),
                Err(error) => asker.fault = Some(error),
            }
            self
        }

        /// Adds worked examples.
        #[must_use]
        pub fn demos(self, demos: impl IntoIterator<Item = (S::Input, S::Output)>) -> Self {
            demos.into_iter().fold(self, |this, (input, output)| this.demo(input, output))
        }

        /// Sets what the prompt shows of the output schema.
        #[must_use]
        pub fn schema_format(mut self, format: $crate::SchemaFormat) -> Self {
            self.$($predict.)?asker.predictor.tuning_mut().format.schema = format;
            self
        }

        /// Sets how the inputs are written.
        #[must_use]
        pub fn data_format(mut self, format: $crate::DataFormat) -> Self {
            self.$($predict.)?asker.predictor.tuning_mut().format.data = format;
            self
        }

        /// Writes prompts and reads replies with this adapter, whichever the context has.
        #[must_use]
        pub fn adapter(mut self, adapter: impl $crate::Adapter) -> Self {
            self.$($predict.)?asker.predictor.set_adapter(adapter);
            self
        }

        /// Uses this model, whichever the context has.
        #[must_use]
        pub fn lm(mut self, lm: $crate::Lm) -> Self {
            self.$($predict.)?asker.set_models($crate::predict::policy::Models::Own(lm));
            self
        }

        /// Makes one attempt with each model in turn, in place of the re-ask, until one gives an
        /// answer that meets the contract. Each is told what was wrong with the one before.
        ///
        /// A refused, cut-off or empty reply escalates too. A failure of the network, the key or
        /// a budget ends the call. To go on after an outage, give each model a
        /// [backup](crate::Lm::or).
        #[must_use]
        pub fn escalate(mut self, models: impl IntoIterator<Item = $crate::Lm>) -> Self {
            let asker = &mut self.$($predict.)?asker;
            let models: Vec<_> = models.into_iter().collect();
            if models.is_empty() {
                asker.fault = Some($crate::Error::new($crate::ErrorKind::Config, "`escalate` needs at least one model"));
            } else {
                asker.set_models($crate::predict::policy::Models::Escalating(models.into()));
            }
            self
        }

        /// Sets how often an answer that misses the contract is asked for again. The default is 1.
        #[must_use]
        pub fn max_reasks(mut self, reasks: u32) -> Self {
            self.$($predict.)?asker.max_reasks = reasks;
            self
        }

        /// Limits the cost of one call in US dollars, over all its attempts. A model whose price
        /// is unknown is refused.
        #[must_use]
        pub fn max_cost(mut self, usd: f64) -> Self {
            self.$($predict.)?asker.limits.cost = Some(usd);
            self
        }

        /// Refuses, before sending, a prompt estimated at more tokens than this.
        #[must_use]
        pub fn max_input_tokens(mut self, tokens: u64) -> Self {
            self.$($predict.)?asker.limits.input = Some(tokens);
            self
        }

        /// Limits each reply to this many tokens, or to the model's own `max_tokens` if that is less.
        #[must_use]
        pub fn max_tokens(mut self, tokens: u32) -> Self {
            self.$($predict.)?asker.limits.output = Some(tokens);
            self
        }

        /// The exact request of the first attempt, without a call.
        ///
        /// # Errors
        /// What a call would refuse before sending, such as an input that breaks its constraints.
        pub fn render(&self, cx: &$crate::Context, input: &S::Input) -> $crate::Result<$crate::Request> {
            self.$($predict.)?first_request(cx, input).map(|(request, _)| request)
        }

        /// The most that the first attempt is expected to use, without a call.
        ///
        /// # Errors
        /// As [`render`](Self::render).
        pub fn estimate(&self, cx: &$crate::Context, input: &S::Input) -> $crate::Result<$crate::Estimate> {
            self.$($predict.)?first_request(cx, input).map(|(request, lm)| $crate::Estimate::of(&lm, &request))
        }
    };
}
pub(crate) use predict_options;

/// Writes the methods for probabilities, which agents do not have.
macro_rules! probability_options {
    ($($predict:ident)?) => {
        /// Whether to measure the probability of each label of the output's choices: its `bool`,
        /// fieldless enum and `one_of` fields. Read them with
        /// [`Prediction::confidence`](crate::Prediction::confidence) and
        /// [`Prediction::probabilities`](crate::Prediction::probabilities).
        ///
        /// An output that has only choices then gets the likeliest labels, unless a temperature
        /// above 0 is set. Choices inside a list or a nested struct are not measured.
        ///
        /// A model that gives no probabilities is refused before the call, with
        /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
        #[must_use]
        pub fn probabilities(mut self, measured: bool) -> Self {
            self.$($predict.)?asker.wants_probabilities = measured;
            self
        }

        /// Corrects the model's [probabilities](Self::probabilities) for its overconfidence and its
        /// leaning toward some labels, which can change its answers. It makes one call for each
        /// example, whose label needs a field for each choice. Use examples that are not demos.
        ///
        /// The result is saved with the program. It holds for this prompt and this model: with any
        /// other, the probabilities are raw again, as [`Confidence`](crate::Confidence) then says.
        ///
        /// # Errors
        /// [`ErrorKind::Input`](crate::ErrorKind::Input) for fewer than ten examples or a label
        /// that lacks a choice, and any failure of a call other than a bad answer.
        pub async fn calibrate<L: $crate::serde::Serialize + Sync>(
            &mut self,
            cx: &$crate::Context,
            examples: &[$crate::Example<S::Input, L>],
        ) -> $crate::Result<()> {
            self.$($predict.)?fit_calibration(cx, examples).await
        }
    };
}
pub(super) use probability_options;
