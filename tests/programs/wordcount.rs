//! The `wordcount` example.

use serde_json::json;

use crate::program::{Desk, Layout, layouts};

#[test]
fn words_are_counted_once_wherever_the_pieces_of_a_file_meet() {
    let desk = Desk::new();
    // Each round is 23 bytes, so the ends of pieces fall everywhere in it.
    desk.put("many.txt", "\u{feff}".to_owned() + &"語 ü\tab\r\n語\u{3000}ab 語 ".repeat(200_000));
    desk.put("long.txt", "x".repeat(700_000) + " ü");
    desk.put("empty.txt", "");
    for layout in layouts(&[1, 3]) {
        let report = desk.json(layout, "wordcount many.txt empty.txt long.txt");
        assert!(report["words"] == 1_200_002 && report["distinct"] == 4, "{}", report["words"]);
        assert_eq!(report["top"], json!([["語", 600_000], ["ab", 400_000], ["ü", 200_001], ["x".repeat(700_000), 1]]));
    }
}

#[test]
fn ties_are_in_alphabetical_order_and_quotes_stay_text() {
    let desk = Desk::new();
    desk.put("a.txt", "k j i h g f e d c b \"a\\ k");
    let report = desk.json(Layout::Threads(4), "wordcount a.txt");
    assert_eq!(report["top"].as_array().unwrap()[..3], [json!(["k", 2]), json!(["\"a\\", 1]), json!(["b", 1])]);
    assert!(desk.json(Layout::Threads(2), "wordcount")["words"].as_u64() > Some(100));
}

#[test]
fn what_is_not_a_text_file_is_named() {
    let desk = Desk::new();
    desk.put("latin.txt", b"caf\xe9");
    desk.refuses("wordcount latin.txt", &["latin.txt", "byte 3", "UTF-8"]);
    desk.refuses("wordcount absent.txt", &["absent.txt"]);
    desk.refuses("wordcount .", &["not a regular file"]);
}
