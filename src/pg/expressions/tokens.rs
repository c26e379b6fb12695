//! The tokens of SQL that the parser has accepted, as the server's scanner finds them.
//!
//! Ranges here count tokens. Each must have its brackets balanced.

use std::ffi::CStr;
use std::ops::Range;

use pgrx::pg_sys;

use crate::pg::text;

pub struct Tokens<'sql> {
    sql: &'sql [u8],
    spans: Vec<Range<usize>>,
    /// For a bracket, the token that matches it; for any other token, itself.
    partners: Vec<usize>,
}

impl<'sql> Tokens<'sql> {
    pub fn of(sql: &'sql CStr) -> Self {
        let spans = scan(sql);
        let mut tokens = Self { sql: sql.to_bytes(), partners: (0..spans.len()).collect(), spans };
        let mut open = Vec::new();
        for at in 0..tokens.count() {
            if tokens.is(at, "(") || tokens.is(at, "[") {
                open.push(at);
            } else if tokens.is(at, ")") || tokens.is(at, "]") {
                tokens.partners.swap(at, open.pop().expect("the brackets are balanced"));
            }
        }
        tokens
    }

    pub fn count(&self) -> usize {
        self.spans.len()
    }

    /// Whether a token is this keyword or punctuation.
    pub fn is(&self, at: usize, word: &str) -> bool {
        self.sql[self.spans[at].clone()].eq_ignore_ascii_case(word.as_bytes())
    }

    /// From the first token to the last, with whatever lies between them.
    pub fn text(&self, range: Range<usize>) -> String {
        text::from_server(&self.sql[self.spans[range.start].start..self.spans[range.end - 1].end])
    }

    /// The items of a list with commas.
    pub fn split(&self, list: Range<usize>) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let mut at = list.start;
        while at < list.end {
            let start = at;
            while at < list.end && !self.is(at, ",") {
                at = self.partners[at] + 1;
            }
            items.push(start..at);
            at += 1;
        }
        items
    }

    /// What is left inside any brackets that enclose the whole range.
    pub fn without_brackets(&self, mut range: Range<usize>) -> Range<usize> {
        while range.len() > 1 && self.partners[range.start] == range.end - 1 {
            range = range.start + 1..range.end - 1;
        }
        range
    }

    /// The inside of the bracket that the range ends with.
    pub fn last_bracket(&self, range: Range<usize>) -> Range<usize> {
        self.partners[range.end - 1] + 1..range.end - 1
    }
}

fn scan(sql: &CStr) -> Vec<Range<usize>> {
    unsafe extern "C" {
        static ScanKeywords: pg_sys::ScanKeywordList;
        static ScanKeywordTokens: u16;
    }
    let mut state = pg_sys::core_yy_extra_type::default();
    let state = &raw mut state;
    let (mut value, mut start) = (pg_sys::core_YYSTYPE::default(), 0);
    let mut spans = Vec::new();
    // SAFETY: the state outlives the scanner, which works in its own copy of the SQL and puts a
    // terminator after the token that it has just returned.
    unsafe {
        let keywords = (&raw const ScanKeywords, &raw const ScanKeywordTokens);
        let scanner = pg_sys::scanner_init(sql.as_ptr(), state, keywords.0, keywords.1);
        (*state).escape_string_warning = false;
        while pg_sys::core_yylex(&mut value, &mut start, scanner) != 0 {
            let start = start as usize;
            spans.push(start..start + CStr::from_ptr((*state).scanbuf.add(start)).count_bytes());
        }
        pg_sys::scanner_finish(scanner);
    }
    spans
}
