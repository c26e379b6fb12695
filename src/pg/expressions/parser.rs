//! The server's parser, for SQL that arrives in a function's argument.
//!
//! Trees live in the current memory context, which must outlast them.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, List, Node, NodeTag};

use crate::pg::boundary::server_functions;
use crate::pg::nodes;
use crate::pg::nodes::{integers, items};
use crate::pg::tokens::Tokens;
use crate::pg::{citus, names, text};

server_functions! {
    fn raw_parser(sql: *const c_char, mode: pg_sys::RawParseMode::Type) -> *mut List;
    fn transformTopLevelStmt(state: *mut pg_sys::ParseState, statement: *mut pg_sys::RawStmt) -> *mut pg_sys::Query;
    fn QueryRewrite(query: *mut pg_sys::Query) -> *mut List;
    fn expand_grouping_sets(sets: *mut List, is_distinct: bool, limit: i32) -> *mut List;
    fn textToQualifiedNameList(name: *mut pg_sys::text) -> *mut List;
    fn NameListToQuotedString(names: *mut List) -> *mut c_char;
    fn copyObjectImpl(node: *const c_void) -> *mut c_void;
    fn equal(a: *const c_void, b: *const c_void) -> bool;
}

/// The SQL for a name as a user typed it: `user_id`, `Events.User_ID` or `"User ID"`.
pub fn parse_name(typed: &str) -> String {
    // SAFETY: the server returns a list of names and then a C string, or raises an error.
    unsafe {
        let typed = pg_sys::cstring_to_text(text::to_server(typed).as_ptr());
        names::read(NameListToQuotedString(textToQualifiedNameList(typed)))
    }
}

/// One expression as a user typed it, over the columns of `table`, which is entry 1.
pub fn expression_over(
    table: &crate::pg::relation::Relation,
    typed: &str,
) -> crate::pg::tree::Expr {
    use crate::pg::error::{Report, SqlState};
    server_functions! {
        fn transformExpr(state: *mut pg_sys::ParseState, raw: *mut Node, kind: pg_sys::ParseExprKind::Type) -> *mut Node;
        fn assign_expr_collations(state: *mut pg_sys::ParseState, expression: *mut Node);
    }
    let sql = text::to_server(typed).as_ptr();
    // SAFETY: in this mode the parser returns one SELECT, whose list holds result targets.
    unsafe {
        let parsed = crate::pg::nodes::items::<pg_sys::RawStmt>(raw_parser(
            sql,
            pg_sys::RawParseMode::RAW_PARSE_PLPGSQL_EXPR,
        ));
        let select = &*(*parsed[0]).stmt.cast::<pg_sys::SelectStmt>();
        let bare = crate::pg::nodes::make::<pg_sys::SelectStmt>(|bare| {
            (bare.targetList, bare.limitOption) = (select.targetList, select.limitOption)
        });
        let (&[target], true) = (
            crate::pg::nodes::items::<pg_sys::ResTarget>(select.targetList),
            equal(bare.cast(), std::ptr::from_ref(select).cast()),
        ) else {
            Report::new(
                SqlState::ERRCODE_SYNTAX_ERROR,
                format!("\"{typed}\" is not one expression"),
            )
            .hint("Give each as an element of its own, as in ARRAY['a', 'b'].")
            .raise()
        };
        let state = pg_sys::make_parsestate(null_mut());
        (*state).p_sourcetext = sql;
        let lock = crate::pg::relation::TableLock::Read as _;
        let entry = pg_sys::addRangeTableEntryForRelation(
            state,
            table.as_raw(),
            lock,
            null_mut(),
            true,
            true,
        );
        pg_sys::addNSItemToQuery(state, entry, false, true, true);
        let expression =
            transformExpr(state, (*target).val, pg_sys::ParseExprKind::EXPR_KIND_SELECT_TARGET);
        assign_expr_collations(state, expression);
        crate::pg::tree::Expr::new(expression)
    }
}

#[derive(Clone, Copy)]
pub enum Clause {
    Where,
    GroupBy,
}

impl Clause {
    pub fn keywords(self) -> &'static str {
        match self {
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
        }
    }

    /// Moves this clause from one statement to another.
    fn transfer(self, from: &pg_sys::SelectStmt, to: &mut pg_sys::SelectStmt) {
        match self {
            Self::Where => to.whereClause = from.whereClause,
            Self::GroupBy => {
                (to.groupClause, to.groupDistinct) = (from.groupClause, from.groupDistinct);
            }
        }
    }
}

/// One SELECT statement, parsed but not yet checked against the catalogs.
pub struct Select {
    sql: &'static CStr,
    statement: *mut pg_sys::RawStmt,
    tree: pg_sys::SelectStmt,
}

impl Select {
    /// `None` if the SQL is valid, but has a semicolon or is another kind of statement.
    pub fn parse(sql: &str) -> Option<Self> {
        let sql = text::to_server(sql);
        // SAFETY: the parser returns a list of raw statements, whose tags give their types.
        unsafe {
            let statements = raw_parser(sql.as_ptr(), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
            let statement = *nodes::items::<pg_sys::RawStmt>(statements).first()?;
            // Only a semicolon gives a statement a length.
            let node = (*statement).stmt;
            ((*statement).stmt_len == 0 && (*node).type_ == NodeTag::T_SelectStmt).then(|| Self {
                sql,
                statement,
                tree: *node.cast(),
            })
        }
    }

    /// Whether this statement is `base` with `donor`'s clause put in, and so has nothing else.
    pub fn is_made_of(&self, base: &Self, clause: Clause, donor: &Self) -> bool {
        let mut composed = base.tree;
        clause.transfer(&donor.tree, &mut composed);
        // SAFETY: both are whole trees.
        unsafe { equal((&raw const composed).cast(), (&raw const self.tree).cast()) }
    }

    /// Whether it ends in `FOR READ ONLY`, the one clause that leaves no trace in the tree.
    pub fn says_read_only(&self) -> bool {
        let tokens = Tokens::of(self.sql);
        let mut ending = (0..tokens.count()).rev().zip(["only", "read", "for"]);
        ending.all(|(at, word)| tokens.is(at, word))
    }

    /// Resolves names and types, with the errors that running the statement would give for them,
    /// and returns its columns.
    pub fn analyze(&self) -> Vec<Expression> {
        // SAFETY: a query lists target entries.
        unsafe {
            let targets = nodes::items::<pg_sys::TargetEntry>((*self.query()).targetList);
            let shown = targets.iter().copied().filter(|&target| !(*target).resjunk);
            shown.map(|target| Expression((*target).expr.cast())).collect()
        }
    }

    fn query(&self) -> *mut pg_sys::Query {
        // SAFETY: analysis gets a copy, as it may change its input.
        unsafe {
            let state = pg_sys::make_parsestate(null_mut());
            (*state).p_sourcetext = self.sql.as_ptr();
            let query = transformTopLevelStmt(state, copyObjectImpl(self.statement.cast()).cast());
            pg_sys::free_parsestate(state);
            query
        }
    }

    /// Whether it reads a table of Citus's, be it through a view.
    pub fn reads_distributed_table(&self) -> bool {
        // SAFETY: rewriting gives a list of queries.
        citus::is_loaded()
            && unsafe {
                items(QueryRewrite(self.query())).iter().any(|&it| citus::is_used_by(&*it))
            }
    }

    /// The sets that it groups by, each as the places of its columns, counted from 0.
    pub fn grouping_sets(&self) -> Vec<Vec<usize>> {
        // SAFETY: the lists are the query's. Expansion gives lists of references to its targets.
        unsafe {
            let query = &*self.query();
            let targets = items::<pg_sys::TargetEntry>(query.targetList);
            let place = |reference| {
                let place = targets.iter().position(|&it| (*it).ressortgroupref == reference);
                place.expect("what is grouped by is a target")
            };
            if query.groupingSets.is_null() {
                let clauses = items::<pg_sys::SortGroupClause>(query.groupClause);
                return vec![clauses.iter().map(|&it| place((*it).tleSortGroupRef)).collect()];
            }
            let sets = items(expand_grouping_sets(query.groupingSets, query.groupDistinct, -1));
            sets.iter().map(|&set| integers(set).map(|it| place(it as u32)).collect()).collect()
        }
    }

    /// The text of each expression in GROUP BY, which must be the only clause after FROM.
    ///
    /// The tree says what the items are but not where they end, so this walks the tokens beside it.
    pub fn grouped_expressions(&self) -> Vec<String> {
        let tokens = Tokens::of(self.sql);
        let group = (0..tokens.count()).find(|&at| tokens.is(at, "group")).expect("it is there");
        let has_quantifier = tokens.is(group + 2, "all") || tokens.is(group + 2, "distinct");
        let clause = group + 2 + usize::from(has_quantifier)..tokens.count();

        let items = |list: *mut List, range| {
            // SAFETY: the list is the parser's.
            let nodes = unsafe { nodes::items::<Node>(list) }.to_vec();
            let ranges = tokens.split(range);
            assert_eq!(nodes.len(), ranges.len());
            nodes.into_iter().zip(ranges).rev()
        };
        let mut pending: Vec<_> = items(self.tree.groupClause, clause).collect();
        let mut found = Vec::new();
        while let Some((node, range)) = pending.pop() {
            let mut bare = tokens.without_brackets(range.clone());
            // SAFETY: the nodes are the parser's, and each tag gives its node's type.
            unsafe {
                match (*node).type_ {
                    NodeTag::T_GroupingSet => {
                        let content = (*node.cast::<pg_sys::GroupingSet>()).content;
                        pending.extend(items(content, tokens.last_bracket(range)));
                        continue;
                    }
                    // Here `(a, b)` is two expressions, while `ROW(a, b)` is one.
                    NodeTag::T_RowExpr
                        if (*node.cast::<pg_sys::RowExpr>()).row_format
                            == pg_sys::CoercionForm::COERCE_IMPLICIT_CAST =>
                    {
                        pending.extend(items((*node.cast::<pg_sys::RowExpr>()).args, bare));
                        continue;
                    }
                    NodeTag::T_SubLink
                        if (*node.cast::<pg_sys::SubLink>()).subLinkType
                            == pg_sys::SubLinkType::EXPR_SUBLINK =>
                    {
                        bare = bare.start - 1..bare.end + 1;
                    }
                    _ => {}
                }
            }
            found.push(tokens.text(bare));
        }
        found
    }
}

/// An expression whose names and types are resolved.
pub struct Expression(*mut Node);

impl Expression {
    /// Its type, or the one under that if it is a domain.
    pub fn base_type(&self) -> pg_sys::Oid {
        // SAFETY: the node is an expression.
        unsafe { pg_sys::getBaseType(pg_sys::exprType(self.0)) }
    }

    /// The column's number, if this is just a column.
    pub fn column(&self) -> Option<pg_sys::AttrNumber> {
        // SAFETY: the tag gives the node's type.
        let column = unsafe {
            ((*self.0).type_ == NodeTag::T_Var).then(|| (*self.0.cast::<pg_sys::Var>()).varattno)
        };
        // Zero stands for the whole row.
        column.filter(|&number| number != 0)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both are whole trees.
        unsafe { equal(self.0.cast(), other.0.cast()) }
    }
}
