//! CSV and TSV as spreadsheets save them.

use dspy::data::{DateOrder, DecimalMark, FileFormat, Loader};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::{Classify, Intent, assert_refused, example};

const CLEAN: &str = "text,intent,weight\n\" Café, \"\"5\"\"\",rate_book,1234.5\n007,play_music,2\n";

fn read(content: impl Into<Vec<u8>>) -> Result<Vec<ExampleOf<Classify>>> {
    Loader::new().parse(content, FileFormat::Csv)
}

/// Reads cells, parted by `|`, as one column of the given type.
fn column(loader: Loader, schema: Value, separator: char, cells: &str) -> Result<Value> {
    let rows: String = cells.split('|').map(|cell| format!("a{separator}\"{cell}\"\n")).collect();
    let loader = loader.label_schema(Schema::from_json(schema)?);
    let examples =
        loader.parse::<(), Value>(format!("id{separator}label\n{rows}"), FileFormat::Csv)?;
    Ok(examples.into_iter().map(|example| example.expected).collect())
}

#[test]
fn every_way_of_saving_gives_the_same_examples() {
    let expected =
        [example(" Café, \"5\"", Intent::RateBook, 1234.5), example("007", Intent::PlayMusic, 2.0)];
    let german =
        "Text ;INTENT;Weight\r\n\" Café, \"\"5\"\"\";Rate Book;1.234,5\r\n007;PlayMusic; 2";
    let tabs = german.replace(';', "\t");
    for text in [
        CLEAN.into(),
        german.into(),
        tabs.clone(),
        german.replace(';', "|"),
        format!("\u{FEFF}{CLEAN}"),
        format!("sep=;\r\n{german}"),
        format!("Intents, as of March;;\n;;\n{german}\n;;\n\n"),
        format!("Intents\n\n{CLEAN}"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n,,\n \n"),
        CLEAN
            .lines()
            .enumerate()
            .map(|(at, line)| format!("{},{line}\n", " 01".as_bytes()[at] as char))
            .collect(),
    ] {
        assert_eq!(read(text.clone()).unwrap(), expected, "{text}");
    }
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = format!("\u{FEFF}{tabs}").encode_utf16().flat_map(unit).collect();
        assert_eq!(read(bytes).unwrap(), expected);
    }
}

#[test]
fn another_encoding_is_named_as_the_cause_and_never_guessed() {
    let excel = *b"text,intent,weight\r\nCaf\xE9,rate_book,1";
    assert_refused(read(excel), &["line 2", "\"Caf\"", "Windows-1252", "CSV UTF-8"]);
    let unmarked: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(read(unmarked), &["UTF-16 with no byte order mark"]);
}

#[test]
fn no_row_is_dropped_or_shifted() {
    for (row, cause) in [
        ("a,b,rate_book,1", "past the header"),
        ("a,rate_book", "column `weight`"),
        ("a,rate_book,1,", "4 cells"),
        ("a,rate_book,", "column `weight`"),
        ("a,dance,1", "column `intent`"),
        ("\"a,rate_book,1", "quotation mark"),
        ("\"a\" b,rate_book,1", "quotation mark"),
        ("text,intent,weight", "repeats the header"),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let text = format!("{CLEAN}\"two\nlines\",rate_book,1\n\n{row}\nz,rate_book,1\n");
            assert_refused(read(text.replace('\n', end)), &["line 7", cause]);
        }
    }
    let sorted = format!("a,rate_book,1\n{CLEAN}");
    assert_refused(read(sorted.clone()), &["line 1", "header_line(2)"]);
    let skipped = Loader::new().header_line(2).parse(sorted, FileFormat::Csv);
    assert_eq!(skipped.ok(), Some(read(CLEAN).unwrap()));
}

#[test]
fn a_space_after_every_separator_is_no_part_of_a_cell() {
    let typed = "intent, text, weight\nrate_book, a, 1\n\"rate_book\",\" b\", 1\n";
    let texts: Vec<_> = read(typed).unwrap().into_iter().map(|row| row.input.text).collect();
    assert_eq!(texts, ["a", " b"]);
    assert_refused(read(format!("{typed}rate_book, \"c\", 1")), &["line 4", "delete the space"]);
}

#[test]
fn quotes_may_be_text() {
    let tsv = "text\tintent\tweight\n\"Hi\" she said\trate_book\t1\n";
    let examples = Loader::new().literal_quotes(true).parse(tsv, FileFormat::Tsv).ok();
    assert_eq!(examples, Some(vec![example("\"Hi\" she said", Intent::RateBook, 1.0)]));
}

#[test]
fn an_empty_cell_is_the_default_or_none() {
    #[signature]
    struct Row {
        #[field(default)]
        text: String,
        note: Option<String>,
        count: Option<u8>,
        #[field(default = 3)]
        stars: u8,
        #[field(default)]
        tags: Vec<String>,
    }
    let csv = "id,text,note,count,stars,tags\n1,,, ,,\n2,null,None,0,5,\"['a', 'b']\"";
    let rows = Loader::new().parse::<Row, ()>(csv, FileFormat::Csv).unwrap();
    let expected = json!([
        {"text": "", "note": null, "count": null, "stars": 3, "tags": []},
        {"text": "null", "note": "None", "count": 0, "stars": 5, "tags": ["a", "b"]},
    ]);
    assert_eq!(json!([rows[0].input, rows[1].input]), expected);
}

#[test]
fn an_unlabelled_row_is_refused() {
    sig!(Qa: question -> answer);
    let fault = ["line 3", "column `answer`", "is empty"];
    for blank in ["", "\"\"", " "] {
        let csv = || format!("question,answer\na,b\nc,{blank}\n");
        let loader = Loader::new().label("answer");
        assert_refused(Loader::new().parse::<QaInput, QaOutput>(csv(), FileFormat::Csv), &fault);
        assert_refused(Loader::new().parse::<QaOutput, ()>(csv(), FileFormat::Csv), &fault);
        assert_refused(loader.parse::<QaInput, String>(csv(), FileFormat::Csv), &fault);
        assert_refused(loader.parse::<Value, Value>(csv(), FileFormat::Csv), &fault);
        let optional = loader.parse::<QaInput, Option<String>>(csv(), FileFormat::Csv).unwrap();
        assert_eq!(optional[1].expected, None);
    }
}

#[test]
fn a_cell_that_contradicts_an_option_is_refused() {
    let comma = Loader::new().decimal_mark(DecimalMark::Comma);
    let floats = column(comma, json!({"type": "number"}), ';', "1.234|0.5");
    assert_refused(floats, &["line 3", "decimal_mark"]);
    let day_first = Loader::new().date_order(DateOrder::DayFirst);
    let date = json!({"type": "string", "format": "date"});
    assert_refused(column(day_first, date, ',', "3/4/2026|4/13/2026"), &["line 3", "date_order"]);
    assert_refused(column(Loader::new().header_line(0), json!({}), ',', "a"), &["header_line"]);
}

#[test]
fn a_table_with_no_known_name_loads_as_text() {
    let read = |loader: Loader, csv| loader.parse::<Value, ()>(csv, FileFormat::Csv);
    let expected = [Example::new(json!({"a": "007", "b": "x"}), ())];
    assert_eq!(read(Loader::new(), "a;b\n007;x").unwrap(), expected);
    let titled = "Title\n\na;b\n007;x";
    assert_refused(read(Loader::new(), titled), &["line 1", "header_line(3)"]);
    assert_eq!(read(Loader::new().header_line(3), titled).unwrap(), expected);
    assert_eq!(read(Loader::new().separator(b','), titled).unwrap().len(), 2);
}

#[test]
fn numbers_have_one_reading_or_are_refused() {
    let floats =
        |separator, cells| column(Loader::new(), json!({"type": "number"}), separator, cells);
    assert_eq!(floats(',', "1.234|−2").unwrap(), json!([1.234, -2]));
    assert_eq!(floats(',', "1,234|0.5|12,34,567").unwrap(), json!([1234, 0.5, 1_234_567]));
    assert_eq!(floats(';', "1,234|1.234|1 000,5").unwrap(), json!([1.234, 1234, 1000.5]));
    assert_eq!(floats(';', "1,5E-03").unwrap(), json!([0.0015]));
    for (separator, cells) in
        [(',', "1,234"), (';', "1.234"), (',', "1.234|0,5"), (';', "1,234|0,5|0.5")]
    {
        assert_refused(floats(separator, cells), &["line 2", "1234", "decimal_mark"]);
    }
    for cell in ["45%", "$5", "1,2,3", "1 2", "-"] {
        assert_refused(floats(',', cell), &["expected a number"]);
    }
    let integers = |loader, cells| column(loader, json!({"type": "integer"}), ',', cells);
    assert_refused(integers(Loader::new(), "1.000"), &["decimal_mark"]);
    assert_refused(integers(Loader::new(), "1.23457E+11"), &["rounded"]);
    let stated = Loader::new().decimal_mark(DecimalMark::Comma);
    assert_eq!(integers(stated, "1.000|3,0").unwrap(), json!([1000, 3]));
}

#[test]
fn dates_have_one_reading_or_are_refused() {
    let dates =
        |loader, cells| column(loader, json!({"type": "string", "format": "date"}), ',', cells);
    let spellings = "2026-03-04|2026/3/4|4 Mar 2026|March 4, 2026|04-MAR-2026|2026-03-04 00:00:00";
    assert_eq!(dates(Loader::new(), spellings).unwrap(), json!(vec!["2026-03-04"; 6]));
    assert_eq!(dates(Loader::new(), "03.04.2026|13.04.2026").unwrap()[0], "2026-04-03");
    assert_eq!(dates(Loader::new(), "3/4/2026|4/13/2026").unwrap()[0], "2026-03-04");
    let stated = Loader::new().date_order(DateOrder::DayFirst);
    assert_eq!(dates(stated, "03/04/2026").unwrap()[0], "2026-04-03");
    for cells in ["03/04/2026", "03/04/2026|13/04/2026|04/13/2026"] {
        assert_refused(dates(Loader::new(), cells), &["line 2", "date_order"]);
    }
    for cell in ["3/4/26", "46085", "2026-02-30", "2026-03-04 12:30"] {
        assert_refused(dates(Loader::new(), cell), &[cell]);
    }
    let moment = json!({"type": "string", "format": "partial-date-time"});
    let moments = column(Loader::new(), moment, ',', "12/31/2026 1:30 PM|2026-12-31T13:30:00");
    assert_eq!(moments.unwrap(), json!(vec!["2026-12-31T13:30:00"; 2]));
}

#[test]
fn booleans_are_read_as_spreadsheets_write_them() {
    let flags = |cells| column(Loader::new(), json!({"type": "boolean"}), ',', cells);
    assert_eq!(flags("TRUE|False|yes|0|WAHR").unwrap(), json!([true, false, true, false, true]));
    assert_refused(flags("2"), &["line 2", "\"2\""]);
}

#[test]
fn any_text_survives_a_table_and_no_damage_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces = ["\"", ",", ";", "\t", "\n", "\r\n", " ", "é", "1", ".", "\u{FEFF}", "sep=", ":"];
    for _ in 0..300 {
        let text: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        let cells = [&format!("\"{}\"", text.replace('"', "\"\"")), "rate_book", "1"];
        let separator = random.choice([",", ";", "\t"]).unwrap();
        let csv = "text,intent,weight\n".replace(',', separator) + &cells.join(separator);
        let expected = vec![example(&text, Intent::RateBook, 1.0)];
        assert_eq!(read(csv).ok(), (!text.trim().is_empty()).then_some(expected));

        let mut damaged = CLEAN.to_owned();
        damaged.insert_str(CLEAN.floor_char_boundary(random.usize(..CLEAN.len())), &text);
        assert!(read(damaged.clone()).map_or(true, |examples| examples.len() == 2), "{damaged:?}");
    }
}

#[test]
fn quotation_marks_in_two_rows_do_not_merge_them() {
    let read = |loader: Loader, rows: &str| {
        let text = format!("text\tintent\tweight\n{rows}");
        loader.parse::<super::ClassifyInput, super::ClassifyOutput>(text, FileFormat::Tsv)
    };
    let rows = "\"It begins\trate_book\t1\nand ends\"\tplay_music\t2\n";
    assert_refused(read(Loader::new(), rows), &["line 2", "literal_quotes"]);
    assert_eq!(read(Loader::new().literal_quotes(true), rows).unwrap().len(), 2);
    let one_row = read(Loader::new(), "\"two\nlines\"\trate_book\t1\n").unwrap();
    assert_eq!(one_row, [example("two\nlines", Intent::RateBook, 1.0)]);
}

#[test]
fn two_columns_of_one_name_must_agree() {
    assert_refused(read("text,intent,weight,Weight\na,rate_book,1,2\n"), &["line 2"]);
    let open = Loader::new().label("y").parse::<Value, Value>("x,x,y\n1,2,3\n", FileFormat::Csv);
    assert_refused(open, &["line 2"]);
}
