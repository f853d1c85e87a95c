-- Remove from a cluster what stock PostgreSQL 18 would trip over; see doc/production.md.
-- As a superuser, while the patched server still runs:  psql -X -f going-back.sql postgres
-- It stops with an error at what it cannot remove, and can be run again.
\set ON_ERROR_STOP on
\set QUIET on
SET search_path = pg_catalog;
SET standard_conforming_strings = on;
SET default_transaction_read_only = off;

-- psql has no loops, so this file includes itself once for each database.
\if :{?visited}
    SELECT format('ALTER ROUTINE %s RESET temp_file_compression', oid::regprocedure)
    FROM pg_proc, unnest(proconfig) c WHERE c ^@ 'temp_file_compression=' \gexec
    SELECT 'DROP EXTENSION tempcompress' FROM pg_extension WHERE extname = 'tempcompress' \gexec

    SELECT :'remains' || coalesce(string_agg(format(E'\n%s in database %I',
        pg_describe_object(tableoid, oid, 0), current_database()), ''), '') AS remains
    FROM (SELECT tableoid, oid, coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
          UNION ALL SELECT tableoid, oid, pg_get_ruledef(oid) FROM pg_rewrite
          UNION ALL SELECT tableoid, oid, pg_get_triggerdef(oid) FROM pg_trigger
          UNION ALL SELECT tableoid, oid, pg_get_constraintdef(oid) FROM pg_constraint
          UNION ALL SELECT tableoid, oid, pg_get_expr(adbin, adrelid) FROM pg_attrdef
          UNION ALL SELECT tableoid, oid,
              concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy
          UNION ALL SELECT tableoid, oid, srvoptions::text FROM pg_foreign_server
          UNION ALL SELECT tableoid, oid, subconninfo FROM pg_subscription WHERE subdbid = :visited
         ) objects (tableoid, oid, content)
    WHERE content ~* 'temp_file_compression|\mtempcompress' \gset
\else
    \set visited 0
    \set remains ''

    -- ALTER SYSTEM cannot write an empty list, so one that has nothing else is reset.
    SELECT 'ALTER SYSTEM RESET temp_file_compression'
    WHERE current_setting('allow_alter_system')::bool \gexec
    SELECT format('ALTER SYSTEM SET %s = %s', name,
        (SELECT coalesce(string_agg(quote_literal(btrim(library, ' "')), ', '), 'DEFAULT')
         FROM string_to_table(setting, ',') library WHERE library !~ '\mtempcompress\M'))
    FROM pg_file_settings
    WHERE sourcefile LIKE '%/postgresql.auto.conf' AND name LIKE '%preload_libraries'
        AND setting ~ '\mtempcompress\M' AND current_setting('allow_alter_system')::bool \gexec

    -- A standby gets the rest from its primary.
    SELECT NOT pg_is_in_recovery() AS is_primary \gset
    \if :is_primary
        SELECT format('ALTER ROLE %s %s RESET temp_file_compression',
            coalesce(nullif(setrole, 0)::regrole::text, 'ALL'), 'IN DATABASE ' || quote_ident(datname))
        FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) c
        WHERE c ^@ 'temp_file_compression=' \gexec

        -- The parameter's row goes once its privileges are the default: all, for role 10 alone.
        SELECT format('REVOKE ALL ON PARAMETER %s FROM %s CASCADE', parname,
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_parameter_acl, aclexplode(paracl) WHERE parname = 'temp_file_compression' \gexec
        SELECT format('GRANT ALL ON PARAMETER %s TO %s', parname, 10::regrole)
        FROM pg_parameter_acl WHERE parname = 'temp_file_compression' \gexec
    \endif
\endif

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
          WHERE lower(name) = 'temp_file_compression' OR setting ~ '\mtempcompress\M'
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
    \echo Ready for the stock server.
\endif
