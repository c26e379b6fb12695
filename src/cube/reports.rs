//! The rows of the functions and views that describe cubes, as JSON arrays of their columns.

use pgrx::pg_sys::{self, Oid};
use serde_json::{Value as Json, json};
use tally_core::cube::rules::base_cuboid;

use super::changes::{Stale, Survey, leaves_of};
use super::definition::{self, Definition, Request, SegmentKey};
use super::refresh;
use super::storage::{Cuboid, Manifest, Segment};
use crate::pg::call::Call;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::relation::{self, Privilege, Relation, TableLock};
use crate::pg::value::Value;
use crate::pg::{role, settings};

pub fn estimate(call: Call) -> Vec<Json> {
    let definition = Request(call).definition();
    cuboid_rows(&definition, &refresh::estimate(&definition))
}

pub fn allowed_cuboids(call: Call) -> Vec<Json> {
    definition::list_cuboids(call).into_iter().map(|names| json!([names])).collect()
}

pub fn cube(cube: Oid) -> Vec<Json> {
    let Some((definition, manifest)) = visible(cube) else { return Vec::new() };
    let (source, leaves) = (definition.source, leaves_of(definition.source));
    let segments = each_segment(&definition, manifest.as_ref(), &leaves);
    let stale = segments.iter().filter(|segment| !segment.is_fresh).count();
    let source_bytes: u64 = leaves.iter().map(|&leaf| Relation::locked(leaf).stored_bytes()).sum();
    let bytes = manifest.as_ref().map_or(0, Manifest::bytes);
    vec![json!([
        source.to_u32(),
        definition.dimension_names(base_cuboid(definition.declared)),
        definition.measures.iter().map(|measure| measure.show(source)).collect::<Vec<_>>(),
        definition.segment_column.map(|column| column.show(source)),
        definition.options.bucket,
        definition.options.time_zone,
        manifest.as_ref().map(|it| it
            .order
            .iter()
            .flat_map(|&at| definition.dimension_names(1 << at))
            .collect::<Vec<_>>()),
        definition.options.storage_budget,
        manifest.as_ref().map_or(0, |it| it.cuboids.len()),
        segments.len(),
        stale,
        stale == 0,
        bytes,
        source_bytes,
        (source_bytes > 0).then(|| format!("{:.2}", bytes as f64 / source_bytes as f64)),
        manifest.map(|it| moment(it.refreshed_at)),
    ])]
}

pub fn cuboids(cube: Oid) -> Vec<Json> {
    let Some((definition, Some(manifest))) = visible(cube) else { return Vec::new() };
    cuboid_rows(&definition, &manifest.cuboids)
}

pub fn segments(cube: Oid) -> Vec<Json> {
    let Some((definition, manifest)) = visible(cube) else { return Vec::new() };
    let row = |Listed { leaf, key, stored, is_fresh }| {
        let built_at = stored.map(|it: &Segment| moment(it.built_at));
        json!([
            leaf.to_u32(),
            label(&definition, &key),
            is_fresh,
            stored.map(|it| it.rows),
            stored.map(Segment::bytes),
            built_at
        ])
    };
    each_segment(&definition, manifest.as_ref(), &leaves_of(definition.source))
        .into_iter()
        .map(row)
        .collect()
}

/// Sizes and segments tell of the source's rows, so they are for those who may read them all.
fn visible(cube: Oid) -> Option<(Definition, Option<Manifest>)> {
    relation::owner_of(cube)?;
    let definition = Definition::load(cube).ok()?;
    let source = Relation::open(definition.source, TableLock::Read);
    let may_see = role::may_act_as(source.owner())
        || source.allows(Privilege::Select) && !source.has_row_security();
    may_see.then(|| Manifest::load(&definition)).map(|manifest| (definition, manifest))
}

fn cuboid_rows(definition: &Definition, cuboids: &[Cuboid]) -> Vec<Json> {
    let names = definition.dimension_names(base_cuboid(definition.declared));
    let row = |cuboid: &Cuboid| {
        let names: Vec<_> =
            tally_core::tagging::members(cuboid.dimensions).map(|at| &names[at]).collect();
        json!([names, cuboid.cells, cuboid.bytes])
    };
    cuboids.iter().map(row).collect()
}

struct Listed<'manifest> {
    leaf: Oid,
    key: SegmentKey,
    stored: Option<&'manifest Segment>,
    is_fresh: bool,
}

/// The stored segments, and those that are known to have rows and are not stored yet.
fn each_segment<'manifest>(
    definition: &Definition,
    manifest: Option<&'manifest Manifest>,
    leaves: &[Oid],
) -> Vec<Listed<'manifest>> {
    let mut listed = Vec::new();
    for survey in Survey::all(definition, manifest, leaves) {
        let (leaf, before) = (survey.leaf, listed.len());
        listed.extend(survey.stored_segments().map(|(key, segment)| Listed {
            leaf,
            key: key.clone(),
            stored: Some(segment),
            is_fresh: !survey.stale.includes(key),
        }));
        let is_new =
            |key: &SegmentKey| survey.stored.is_none_or(|it| !it.segments.contains_key(key));
        let new = match &survey.stale {
            Stale::Segments(keys) => keys.iter().filter(|key| is_new(key)).cloned().collect(),
            Stale::All if listed.len() == before => vec![SegmentKey::All],
            Stale::All => Vec::new(),
        };
        listed.extend(new.into_iter().map(|key| Listed {
            leaf,
            key,
            stored: None,
            is_fresh: false,
        }));
    }
    listed
}

/// A segment's value, or the start of its bucket in the cube's zone.
fn label(definition: &Definition, key: &SegmentKey) -> Option<String> {
    let (value, of) = match *key {
        SegmentKey::All => return Some("all".into()),
        SegmentKey::Null => return None,
        SegmentKey::Span((first, _)) => (first.into(), definition.segmenting.bucket()?.of.oid()),
        SegmentKey::Value(of, ref bytes) => {
            (Layout::of(of.into()).copy_of_bytes(bytes, Context::current()), of.into())
        }
    };
    // SAFETY: the value is of the segment column's base type.
    Some(show(
        unsafe { Value::new(value, of) },
        definition.options.time_zone.as_deref().unwrap_or("UTC"),
    ))
}

fn moment(time: i64) -> String {
    // SAFETY: it came from the server's clock.
    show(unsafe { Value::new(time.into(), pg_sys::TIMESTAMPTZOID) }, "UTC")
}

fn show(value: Value, zone: &str) -> String {
    settings::with(&[(c"TimeZone", zone), (c"DateStyle", "ISO")], || value.show())
}
