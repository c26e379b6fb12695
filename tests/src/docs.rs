//! Runs the SQL in README.md and docs/, and compares what it prints with what the page shows.
//!
//! A page is one psql session in a fresh database. Each `sql` block must succeed. If a `text` or
//! unlabelled block follows it with no prose between, that is its output, and may show an error.

use std::io::{Read, Seek};
use std::path::PathBuf;

use crate::support::{Database, checkout, input};

/// The one page that needs a cluster of servers, where `make test-citus` runs it.
pub const CITUS_PAGE: &str = "docs/citus.md";

const END_OF_BLOCK: &str = "-- end of block --";

struct Example {
    line: usize,
    sql: String,
    output: Option<String>,
}

fn examples(page: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let mut follows_sql = false;
    let mut lines = page.lines().zip(1..);
    while let Some((text, line)) = lines.next() {
        let Some(language) = text.trim().strip_prefix("```") else {
            follows_sql &= text.trim().is_empty();
            continue;
        };
        let body = lines.by_ref().map(|(text, _)| text).take_while(|text| text.trim() != "```");
        let body = body.collect::<Vec<_>>().join("\n");
        match language {
            "sql" => examples.push(Example { line, sql: body, output: None }),
            "text" | "" if follows_sql => examples.last_mut().unwrap().output = Some(body),
            _ => {}
        }
        follows_sql = language == "sql";
    }
    examples
}

/// What psql prints for each example, messages included.
fn transcripts(database: &Database, examples: &[Example]) -> Vec<String> {
    let script: String =
        examples.iter().map(|it| format!("{}\n;\n\\echo {END_OF_BLOCK}\n", it.sql)).collect();

    let mut log = tempfile::tempfile().unwrap();
    let mut psql = database.command("psql");
    psql.args(["--no-psqlrc", "--quiet", "--set=SHOW_CONTEXT=never"]).stdin(input(&script));
    psql.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap()).status().unwrap();
    let mut printed = String::new();
    log.rewind().unwrap();
    log.read_to_string(&mut printed).unwrap();

    let mut transcripts: Vec<_> = printed.split(END_OF_BLOCK).map(str::to_owned).collect();
    transcripts.pop();
    assert_eq!(transcripts.len(), examples.len(), "psql stopped early:\n{printed}");
    transcripts
}

/// A page may leave out blank lines, the spaces around a line, and the row count.
fn significant_lines(output: &str) -> Vec<&str> {
    let is_row_count =
        |line: &str| line.starts_with('(') && (line.ends_with(" rows)") || line == "(1 row)");
    output.lines().map(str::trim).filter(|line| !line.is_empty() && !is_row_count(line)).collect()
}

fn faults(page: &str) -> Vec<String> {
    let examples = examples(page);
    if examples.is_empty() {
        return Vec::new();
    }
    let creates_extension = examples.iter().any(|it| it.sql.contains("CREATE EXTENSION pg_tally"));
    faults_in(&if creates_extension { Database::empty() } else { Database::fresh() }, page)
}

pub fn faults_in(database: &Database, page: &str) -> Vec<String> {
    let examples = examples(page);
    let fault = |(example, printed): (&Example, String)| {
        let is_right = match &example.output {
            Some(shown) => significant_lines(shown) == significant_lines(&printed),
            None => !["ERROR:", "error:", "invalid command"].iter().any(|it| printed.contains(it)),
        };
        (!is_right).then(|| format!("{}: this block printed\n{}", example.line, printed.trim_end()))
    };
    examples.iter().zip(transcripts(database, &examples)).filter_map(fault).collect()
}

#[test]
fn sql_in_the_manual_runs_and_prints_what_is_shown() {
    let docs = std::fs::read_dir(checkout().join("docs")).unwrap().map(|it| it.unwrap().path());
    let mut pages: Vec<PathBuf> = docs.filter(|it| it.extension() == Some("md".as_ref())).collect();
    pages.retain(|page| !page.ends_with(CITUS_PAGE));
    pages.push(checkout().join("README.md"));

    let mut report = String::new();
    for page in pages {
        for fault in faults(&std::fs::read_to_string(&page).unwrap()) {
            report += &format!("{}:{fault}\n\n", page.display());
        }
    }
    assert!(report.is_empty(), "\n{report}");
}

#[test]
fn wrong_output_and_unexpected_errors_are_noticed() {
    let page = |sql: &str, rest: &str| faults(&format!("```sql\n{sql}\n```\n\n{rest}")).len();
    assert_eq!(page("SELECT 1 AS x;", "```text\n x\n---\n 1\n```"), 0);
    assert_eq!(page("SELECT 2 AS x;", "```text\n x\n---\n 1\n```"), 1);
    assert_eq!(page("SELECT 2 AS x;", "Prose.\n```text\nanything\n```"), 0);
    assert_eq!(page("SELECT 1 / 0;", ""), 1);
    assert_eq!(page("SELECT 1 / 0;", "```text\nERROR:  division by zero\n```"), 0);
}
