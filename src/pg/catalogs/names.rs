//! Names in SQL that we build: quoted, and qualified so that `search_path` cannot change them.

use std::ffi::{CStr, c_char};

use pgrx::pg_sys::{self, Oid};

use crate::pg::{settings, text};

/// `name` as an SQL identifier.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `text` as an SQL string, whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// `texts` as an SQL array of strings.
pub fn array_literal(texts: &[Option<String>]) -> String {
    let elements = texts.iter().map(|text| text.as_deref().map_or("NULL".into(), literal));
    format!("ARRAY[{}]::pg_catalog.text[]", elements.collect::<Vec<_>>().join(", "))
}

/// `stem_detail_label`, with the longer of the first two cut short until it all fits in a name.
pub fn compose(stem: &str, detail: Option<&str>, label: Option<&str>) -> String {
    let part =
        |part: Option<&str>| part.map_or(std::ptr::null(), |it| text::to_server(it).as_ptr());
    assert!(label.is_none_or(|label| label.len() < 32));
    // SAFETY: the parts are C strings or null, and the label leaves room for the others.
    unsafe { read(pg_sys::makeObjectName(part(Some(stem)), part(detail), part(label))) }
}

/// `stem_detail`, cut to length and numbered if need be, which no relation in `schema` is named.
pub fn unused(schema: Oid, stem: &str, detail: &str) -> String {
    let name =
        |count: u32| compose(stem, Some(detail), (count > 1).then(|| count.to_string()).as_deref());
    (1..).map(name).find(|name| find_relation(schema, name).is_none()).expect("some name is free")
}

/// The relation that a user means by `typed`, as a cast to `regclass` would find it.
pub fn find_table(typed: &str) -> Oid {
    let typed = text::to_server(typed.trim()).as_ptr().cast_mut();
    // SAFETY: this is the input function of regclass, which raises an error if there is none.
    let found = unsafe {
        pg_sys::OidInputFunctionCall(pg_sys::F_REGCLASSIN.into(), typed, Oid::INVALID, -1)
    };
    Oid::from(found.value() as u32)
}

/// A relation's name for a message, with its schema if that is not on the `search_path`.
pub fn show_relation(relation: Oid) -> String {
    // SAFETY: any OID is a value of regclass.
    unsafe { crate::pg::value::Value::new(relation.into(), pg_sys::REGCLASSOID) }.show()
}

/// The name that SQL would read in `typed`, if that is one identifier.
pub fn parse_identifier(typed: &str) -> Option<String> {
    let (typed, mut names) = (text::to_server(typed).as_ptr().cast_mut(), std::ptr::null_mut());
    // SAFETY: the function splits our copy in place, and lists C strings that lie in it.
    unsafe {
        let is_valid = pg_sys::SplitIdentifierString(typed, b',' as c_char, &mut names);
        crate::pg::nodes::only::<c_char>(names).filter(|_| is_valid).map(|name| read(name))
    }
}

/// The SQL that gives an expression `collation`; nothing for a type that has none.
pub fn collate_clause(collation: Oid) -> String {
    if collation == Oid::INVALID {
        return String::new();
    }
    // SAFETY: the function returns a C string, or raises an error.
    format!(" COLLATE {}", unsafe { read(pg_sys::generate_collation_name(collation)) })
}

/// The schema of exactly this name, which must exist.
pub fn schema(name: &str) -> Oid {
    // SAFETY: the function looks a name up, and raises an error if there is none.
    unsafe { pg_sys::get_namespace_oid(text::to_server(name).as_ptr(), false) }
}

/// The relation of exactly this name.
pub fn find_relation(schema: Oid, name: &str) -> Option<Oid> {
    // SAFETY: the function looks a name up.
    let oid = unsafe { pg_sys::get_relname_relid(text::to_server(name).as_ptr(), schema) };
    (oid != Oid::INVALID).then_some(oid)
}

/// The name of a function or aggregate, if it is part of this extension.
pub fn own_function_name(function: Oid) -> Option<String> {
    crate::pg::boundary::server_functions! {
        fn getExtensionOfObject(catalog: Oid, object: Oid) -> Oid;
    }
    if function.to_u32() < pg_sys::FirstNormalObjectId {
        return None;
    }
    // SAFETY: these look objects up. A function that is part of an extension has a name.
    unsafe {
        let owner = getExtensionOfObject(pg_sys::ProcedureRelationId, function);
        (owner != Oid::INVALID && owner == pg_sys::get_extension_oid(c"pg_tally".as_ptr(), true))
            .then(|| read(pg_sys::get_func_name(function)))
    }
}

/// The function or aggregate in the schema `tally` that has exactly these argument types.
pub fn own_function(name: &str, arguments: &[Oid]) -> Oid {
    // SAFETY: the name is a list of strings, and the function raises an error if there is none.
    unsafe {
        let part = |part| pg_sys::makeString(text::to_server(part).as_ptr().cast_mut());
        let name = crate::pg::nodes::list_of(["tally", name].map(part));
        pg_sys::LookupFuncName(name, arguments.len() as i32, arguments.as_ptr(), false)
    }
}

/// The SQL for a table's name as a user typed it: `sales`, `Shop.Sales` or `"My Shop".sales`.
pub fn parse_table_name(typed: &str) -> String {
    // SAFETY: the server's parser returns a list of names, or raises an error.
    unsafe {
        let typed = pg_sys::cstring_to_text(text::to_server(typed).as_ptr());
        let name = &*pg_sys::makeRangeVarFromNameList(pg_sys::textToQualifiedNameList(typed));
        let parts = [name.catalogname, name.schemaname, name.relname].into_iter();
        let parts = parts.filter(|part| !part.is_null()).map(|part| quote(&read(part)));
        parts.collect::<Vec<_>>().join(".")
    }
}

/// The SQL for a new relation's name as a user typed it, with the schema that CREATE would pick.
/// `None` if that is the temporary one.
pub fn parse_new_name(typed: &str) -> Option<String> {
    // SAFETY: the server's parser returns a list of names, and the schema that is picked exists.
    unsafe {
        let typed = pg_sys::cstring_to_text(text::to_server(typed).as_ptr());
        let name = pg_sys::makeRangeVarFromNameList(pg_sys::textToQualifiedNameList(typed));
        let schema = pg_sys::RangeVarGetCreationNamespace(name);
        let parts = [read(pg_sys::get_namespace_name(schema)), read((*name).relname)];
        (!pg_sys::isAnyTempNamespace(schema)).then(|| parts.map(|part| quote(&part)).join("."))
    }
}

/// The SQL for a type, without a modifier.
pub fn qualified_type(type_oid: Oid) -> String {
    // With no modifier given, bpchar would be written `character`, which means `character(1)`.
    let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
    // SAFETY: the function returns a C string, or raises an error.
    unsafe { read(pg_sys::format_type_extended(type_oid, -1, flags as u16)) }
}

/// The SQL for a column's type, with its modifier, under any `search_path`.
pub fn declared_type(of: crate::pg::column::ColumnType) -> String {
    with_system_path(|| show_type(of.oid, of.modifier))
}

/// The name of a table's column.
pub fn column(table: Oid, number: pg_sys::AttrNumber) -> String {
    // SAFETY: the function returns a C string, or raises an error.
    unsafe { read(pg_sys::get_attname(table, number, false)) }
}

/// A type's name for a message.
pub fn show_type(type_oid: Oid, modifier: i32) -> String {
    // SAFETY: as in `qualified_type`.
    unsafe { read(pg_sys::format_type_with_typemod(type_oid, modifier)) }
}

/// The SQL that applies exactly `operator` to two expressions of type `type_oid`.
pub fn operator_clause(left: &str, operator: Oid, right: &str, type_oid: Oid) -> String {
    mixed_operator_clause((left, type_oid), operator, (right, type_oid))
}

/// As [`operator_clause`], for expressions that each have their own type.
pub fn mixed_operator_clause(left: (&str, Oid), operator: Oid, right: (&str, Oid)) -> String {
    let (left_type, right_type) = (left.1, right.1);
    let (left, right) = (text::to_server(left.0).as_ptr(), text::to_server(right.0).as_ptr());
    // SAFETY: the function appends to a terminated buffer, or raises an error.
    unsafe {
        let clause = pg_sys::makeStringInfo();
        pg_sys::generate_operator_clause(clause, left, left_type, operator, right, right_type);
        read((*clause).data)
    }
}

/// Runs `work` with only the system's objects on the `search_path`.
pub fn with_system_path<T>(work: impl FnOnce() -> T) -> T {
    settings::with(&[(c"search_path", "pg_catalog, pg_temp")], work)
}

/// # Safety
/// `name` must be a C string in the database's encoding.
pub unsafe fn read(name: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    text::from_server(unsafe { CStr::from_ptr(name) }.to_bytes())
}
