//! Notes on a made-up group of islands, so that no model knows the answers without them.

use dspy::Passage;

const NOTES: [(&str, &str); 9] = [
    ("ferry/petrel", "The ferry Petrel sails every morning from the mainland to Varn Island."),
    ("ferry/gannet", "The ferry Gannet sails twice a week from the mainland to Oster Island."),
    (
        "varn/power",
        "Varn Island gets its electricity from a tidal turbine, which was built in 2011.",
    ),
    ("varn/trade", "The main export of Varn Island is smoked mackerel."),
    ("varn/people", "About 900 people live on Varn Island."),
    ("oster/power", "Oster Island gets its electricity from three wind turbines and a battery."),
    ("oster/trade", "The main export of Oster Island is wool."),
    ("oster/people", "About 240 people live on Oster Island."),
    ("light", "The lighthouse between the islands was automated in 1987."),
];

/// One passage for each note.
pub fn passages() -> impl Iterator<Item = Passage> {
    NOTES.into_iter().map(|(id, text)| Passage::new(id, text))
}
