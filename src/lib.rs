//! pg_tally: fast `count(DISTINCT ...)` for PostgreSQL.
//!
//! `sql/` declares the public API by hand. Each part has a folder here that implements it over
//! `pg`, the safe face of the server, and `tally_core`, the algorithms.

mod bitmap;
mod cube;
mod cube_tag;
mod dictionary;
mod distributed;
mod key;
mod maintain;
mod pg;
mod publish;
mod sketch;
mod tagging;
mod uniq;
mod versions;

pgrx::pg_module_magic!(name, version);

pgrx::extension_sql_file!("../sql/schema.sql", name = "schema", bootstrap);
pgrx::extension_sql_file!("../sql/bitmap.sql", name = "bitmap");
pgrx::extension_sql_file!(
    "../sql/bitmap_hologres.sql",
    name = "bitmap_hologres",
    requires = ["bitmap"]
);
pgrx::extension_sql_file!("../sql/cube_tag.sql", name = "cube_tag");
pgrx::extension_sql_file!("../sql/dictionary.sql", name = "dictionary");
pgrx::extension_sql_file!("../sql/sketch.sql", name = "sketch");
pgrx::extension_sql_file!("../sql/uniq.sql", name = "uniq");
pgrx::extension_sql_file!(
    "../sql/distributed.sql",
    name = "distributed",
    requires = ["sketch", "uniq"]
);
pgrx::extension_sql_file!("../sql/cube.sql", name = "cube", requires = ["sketch"]);
pgrx::extension_sql_file!("../sql/publish.sql", name = "publish");
pgrx::extension_sql_file!("../sql/versions.sql", name = "versions");
pgrx::extension_sql_file!(
    "../sql/maintain.sql",
    name = "maintain",
    requires = ["publish", "versions", "cube"]
);

/// Runs once in each process that loads the library.
#[unsafe(no_mangle)]
extern "C-unwind" fn _PG_init() {
    pg::boundary::enter(|| {
        pg::boundary::trace_only_panics();
        bitmap::define_setting();
        dictionary::init();
        distributed::init();
        tagging::init();
        sketch::define_settings();
        publish::init();
        versions::init();
        cube::init();
    });
}
