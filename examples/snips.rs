//! The intent task of the SNIPS benchmark (Coucke et al., 2018).

use dspy::prelude::*;

#[signature]
pub enum Intent {
    AddToPlaylist,
    BookRestaurant,
    GetWeather,
    PlayMusic,
    RateBook,
    SearchCreativeWork,
    SearchScreeningEvent,
}

/// What does the user want to do?
#[signature]
pub struct ClassifyIntent {
    #[input]
    text: String,
    #[output]
    intent: Intent,
}
