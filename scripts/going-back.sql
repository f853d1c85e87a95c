-- Remove from a cluster what stock PostgreSQL 18 would trip over; see doc/production.md.
-- As a superuser, while the patched server still runs:  psql -X -f going-back.sql postgres
-- It prints each change, ends in an error that lists what it cannot remove, and can be run again.
-- With -v dry_run=on it lists the same, and changes nothing.
\set ON_ERROR_STOP on
\set QUIET on
\pset tuples_only on
\pset format unaligned
\if :{?dry_run} \else \set dry_run off \endif
SET search_path = pg_catalog;
SET standard_conforming_strings = on;
SET default_transaction_read_only = :'dry_run';
SELECT NOT :'dry_run'::bool AS acts, NOT pg_is_in_recovery() AS is_primary,
    current_setting('allow_alter_system')::bool AS alters_system \gset

-- psql has no loops, so this file includes itself once for each database.
\if :{?visited}
    -- The extension stays while anything uses it, so its names are known on the next run too.
    WITH RECURSIVE own (class, id) AS (
        SELECT tableoid, oid FROM pg_extension WHERE extname = 'tempcompress'
        UNION SELECT classid, objid FROM pg_depend JOIN own ON (refclassid, refobjid) = (class, id)
        WHERE deptype IN ('e', 'i')
    ), names (pattern) AS (
        -- The library, where it is loaded or linked to, and the extension's objects
        SELECT concat('(\m(load|extension|\w+_libraries)\M[^;]*\mtempcompress|(/|\mas\s*e?''+)tempcompress',
                      string_agg('|\m' || name, ''), ')\M')
        FROM own, pg_identify_object_as_address(class, id, 0), unnest(object_names[2:]) name
        WHERE type IN ('function', 'view')
    ), objects (class, id, content) AS (
        SELECT tableoid, oid, coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
        UNION ALL SELECT tableoid, oid, pg_get_ruledef(oid) FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, pg_get_triggerdef(oid) FROM pg_trigger
        UNION ALL SELECT tableoid, oid, pg_get_constraintdef(oid) FROM pg_constraint
        UNION ALL SELECT tableoid, oid, pg_get_expr(adbin, adrelid) FROM pg_attrdef
        UNION ALL SELECT tableoid, oid,
            concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy
        UNION ALL SELECT tableoid, oid, srvoptions::text FROM pg_foreign_server
        UNION ALL SELECT tableoid, oid, subconninfo FROM pg_subscription WHERE subdbid = :visited
    ), found (class, id, part, uses_extension) AS (
        SELECT class, id, 0, content ~* pattern FROM objects, names
        WHERE content ~* pattern OR content ~* 'temp_file_compression\M'
        UNION SELECT classid, objid, objsubid, true FROM pg_depend
        WHERE (refclassid, refobjid) IN (TABLE own) AND deptype IN ('n', 'x'))
    SELECT coalesce(bool_or(uses_extension), false) AS in_use,
        concat(:'remains', string_agg(DISTINCT format(E'\n%s in database %I',
            replace(pg_describe_object(class, id, part), 'rule _RETURN on ', ''),
            current_database()), '')) AS remains
    FROM found WHERE (class, id) NOT IN (TABLE own) \gset

    \echo In database :DBNAME:
    SELECT format('ALTER ROUTINE %s RESET temp_file_compression', oid::regprocedure)
    FROM pg_proc, unnest(proconfig) c WHERE c ^@ 'temp_file_compression='
    UNION ALL SELECT 'DROP EXTENSION tempcompress' FROM pg_extension
    WHERE extname = 'tempcompress' AND NOT :'in_use';
\else
    \set visited 0
    \set remains ''
    \if :acts \echo Making these changes. \else \echo Dry run: these changes are only listed. \endif
    \echo In the cluster:
    SELECT change FROM (
        -- ALTER SYSTEM cannot write an empty list, so one that has nothing else is reset.
        SELECT 1, format('ALTER SYSTEM SET %s = %s', name,
            (SELECT coalesce(string_agg(quote_literal(btrim(library, ' "')), ', '), 'DEFAULT')
             FROM string_to_table(setting, ',') library
             WHERE name ILIKE '%libraries' AND library !~ '\mtempcompress\M'))
        FROM pg_file_settings WHERE sourcefile LIKE '%/postgresql.auto.conf' AND :'alters_system'
            AND concat(name, '=', setting) ~* '^temp_file_compression=|^\w+_libraries=.*\mtempcompress\M'
        UNION SELECT 2, format('ALTER ROLE %s%s RESET temp_file_compression',
            coalesce(nullif(setrole, 0)::regrole::text, 'ALL'), ' IN DATABASE ' || quote_ident(datname))
        FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) c
        WHERE c ^@ 'temp_file_compression='
        -- The parameter's row goes once its privileges are the default: all, for role 10 alone.
        UNION SELECT 3, format('REVOKE ALL ON PARAMETER %s FROM %s CASCADE', parname,
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_parameter_acl, aclexplode(paracl) WHERE parname = 'temp_file_compression'
        UNION SELECT 4, format('GRANT ALL ON PARAMETER %s TO %s', parname, 10::regrole)
        FROM pg_parameter_acl WHERE parname = 'temp_file_compression') changes (step, change)
    WHERE step = 1 OR :'is_primary' ORDER BY step, change; -- A standby gets the rest from its primary.
\endif
-- Run the changes that the last query printed.
\if :acts \gexec \endif

SELECT count(*) > 0 AS more, min(oid) AS visited,
    'dbname=''' || regexp_replace((array_agg(datname ORDER BY oid))[1], '[\\'']', '\\\&', 'g') || '''' AS next
FROM pg_database
WHERE oid > :visited AND datallowconn AND datconnlimit <> -2 AND :'is_primary' \gset
\if :more
    \connect -reuse-previous=on :next
    \include_relative going-back.sql
\else
    SELECT set_config('going_back.remains', :'remains' || coalesce(string_agg(E'\n' || item, ''), ''), false)
    FROM (SELECT format('%s in %s, line %s', name, sourcefile, sourceline) FROM pg_file_settings
          WHERE (lower(name) = 'temp_file_compression' OR setting ~ '\mtempcompress\M')
              AND (:'acts' OR NOT :'alters_system' OR sourcefile NOT LIKE '%/postgresql.auto.conf')
          UNION ALL SELECT format('%s on the server''s command line', name) FROM pg_settings
          WHERE source = 'command line' AND (name = 'temp_file_compression' OR setting ~ '\mtempcompress\M')
          UNION ALL SELECT format('%s for role %s in database %s', c,
              coalesce(nullif(setrole, 0)::regrole::text, 'ALL'), coalesce(datname, 'ALL'))
          FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) c
          WHERE c ~ '^\w+_preload_libraries=.*\mtempcompress\M'
          UNION ALL SELECT format('database %I, which allows no connections', datname)
          FROM pg_database WHERE NOT datallowconn AND datname <> 'template0') items (item) \gset
    DO $$BEGIN
        IF current_setting('going_back.remains') <> '' THEN
            RAISE 'see to these by hand, and run this again:%', current_setting('going_back.remains');
        END IF;
    END$$;
    \if :acts \echo Ready for the stock server. \else \echo Nothing was changed. \endif
\endif
