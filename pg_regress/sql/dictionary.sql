-- Creating, filling and reading dictionaries.
\pset format unaligned
\set SHOW_CONTEXT never
CALL tally.create_dictionary('devices');
\d devices

-- Ids count from 1. Known keys, NULL, and a new key that comes twice use up none.
SELECT key, tally.encode('devices', key) FROM unnest('{b,a,b,NULL,"",a,c}'::text[]) AS key;
CALL tally.extend_dictionary('devices', $$VALUES ('e'), ('a'), (NULL), ('d'), ('e');$$);
CALL tally.extend_dictionary('devices', 'SELECT key FROM devices');
CALL tally.extend_dictionary('devices', 'SELECT 1 WHERE false');
SELECT tally.encode('devices', 'f'), tally.encode('devices', 'f'), tally.encode(NULL, 'g');
TABLE devices;

-- Names are read as SQL reads them, and nothing depends on them.
CREATE SCHEMA "My Shop";
CALL tally.create_dictionary(' "My Shop" . Users ');
CALL tally.create_dictionary('"a""; DROP TABLE devices; --"');
SELECT tally.encode('"My Shop".users', 'x'), tally.encode('"a""; DROP TABLE devices; --"', 'x');
ALTER SCHEMA "My Shop" RENAME TO shop;
SELECT tally.encode('shop.users', 'y');
ALTER TABLE shop.users RENAME TO people;
ALTER TABLE shop.people RENAME key TO "Who";
ALTER TABLE shop.people RENAME id TO key;
ALTER TABLE shop.people ADD first_seen date DEFAULT '2026-03-01';
SELECT tally.encode('shop.people', 'z'), tally.encode('shop.people', 'x');
TABLE shop.people;
CALL tally.create_dictionary('pg_temp.scratch');

-- Each row may name another dictionary.
SELECT name, tally.encode(name, 'a') FROM unnest('{devices,scratch,devices,scratch}'::regclass[]) AS name;

-- Ids that came with their rows are kept, and never given out again.
CALL tally.create_dictionary('imported');
INSERT INTO imported VALUES ('a', 1), ('b', 40);
SELECT tally.encode('imported', 'b'), tally.encode('imported', 'c');
INSERT INTO imported VALUES ('d', 50);
CALL tally.extend_dictionary('imported', $$SELECT 'e'$$);
DELETE FROM imported WHERE key = 'e' RETURNING id;
SELECT tally.encode('imported', 'f');
ALTER TABLE imported ALTER id RESTART 100;
SELECT tally.encode('imported', 'g');

-- The last id.
ALTER TABLE imported ALTER id RESTART 2147483647;
SELECT tally.encode('imported', 'last');
SELECT tally.encode('imported', 'one more');
CALL tally.extend_dictionary('imported', $$SELECT 'one more'$$);
SELECT tally.encode('imported', 'last');

-- Hologres mapping tables, which scripts also fill by INSERT.
CREATE TABLE uid_mapping (uid_int32 serial, uid text PRIMARY KEY);
INSERT INTO uid_mapping (uid) VALUES ('a');
SELECT uid, hg_id_encoding_int32(uid, 'uid_mapping'), hg_id_encoding_int4(uid, 'public.' || 'uid_mapping')
FROM unnest('{b,a,b}'::varchar[]) AS uid;
INSERT INTO uid_mapping (uid) VALUES ('c') RETURNING uid_int32;
INSERT INTO uid_mapping VALUES (90, 'imported'), (80, 'also imported');
SELECT hg_id_encoding_int32('d', 'uid_mapping');
SELECT hg_id_encoding_int32(NULL, 'uid_mapping');
-- The highest imported id need not be in the last row, in a known table or in a reloaded one.
INSERT INTO uid_mapping VALUES (92, 'next in line'), (70, 'last row');
SELECT hg_id_encoding_int32('e', 'uid_mapping');
TRUNCATE uid_mapping;
INSERT INTO uid_mapping VALUES (94, 'next in line'), (1, 'last row');
SELECT hg_id_encoding_int32('f', 'uid_mapping');
-- An import that was taken back leaves no trace.
BEGIN;
INSERT INTO uid_mapping VALUES (2147483647, 'mistake');
SELECT hg_id_encoding_int32('g', 'uid_mapping');
ROLLBACK;
SELECT setval('uid_mapping_uid_int32_seq', 95), hg_id_encoding_int32('g', 'uid_mapping');
-- Nor need an import lie after the rows that this session has read.
CREATE TABLE gappy (uid text PRIMARY KEY, id serial);
INSERT INTO gappy SELECT n FROM generate_series(1, 1000) AS n;
DELETE FROM gappy WHERE id BETWEEN 200 AND 900;
VACUUM gappy;
SELECT hg_id_encoding_int32('before', 'gappy');
INSERT INTO gappy VALUES ('imported', 1002);
SELECT FROM pg_sleep(0.5);
SELECT hg_id_encoding_int32('after', 'gappy');
CREATE TABLE wide_mapping (uid text PRIMARY KEY, uid_int64 bigserial);
SELECT setval('wide_mapping_uid_int64_seq', 36028797018963966);
SELECT uid, hg_id_encoding_int64(uid, 'wide_mapping'), hg_id_encoding_int8(uid, 'wide_mapping')
FROM unnest('{a,b,a,b}'::text[]) AS uid;
SELECT hg_id_encoding_int32('a', 'wide_mapping');

-- Bad arguments.
CALL tally.create_dictionary('devices');
CALL tally.create_dictionary('two words');
CALL tally.create_dictionary(NULL);
CALL tally.create_dictionary('documents', 'json');
CALL tally.extend_dictionary('devices', NULL);
CALL tally.extend_dictionary('devices', '');
CALL tally.extend_dictionary('devices', 'SELECT 1, 2');
CALL tally.extend_dictionary('devices', 'SELECT 1; DROP TABLE devices');
CALL tally.extend_dictionary('devices', 'SELECT 1 INTO other');
CALL tally.extend_dictionary('devices', 'WITH gone AS (DELETE FROM devices RETURNING key) TABLE gone');
CALL tally.extend_dictionary('devices', 'SELECT kye FROM devices');
CALL tally.extend_dictionary('devices', 'SELECT 6 / n FROM generate_series(3, 0, -1) AS n');
SELECT count(*) FROM devices;

-- What is not a dictionary.
CREATE VIEW device_view AS TABLE devices;
CREATE TABLE no_sequence (key text PRIMARY KEY, id integer);
CREATE TABLE two_keys (a text UNIQUE, b text UNIQUE, id serial);
SELECT tally.encode('device_view', 'a');
SELECT tally.encode('no_sequence', 'a');
SELECT tally.encode('two_keys', 'a');
CREATE TABLE cycling (key text PRIMARY KEY, id integer GENERATED ALWAYS AS IDENTITY (CYCLE));
SELECT tally.encode('cycling', 'a');
SELECT tally.encode(1::regclass, 'a');
ALTER TABLE devices DROP CONSTRAINT devices_pkey;
SELECT tally.encode('devices', 'a');
