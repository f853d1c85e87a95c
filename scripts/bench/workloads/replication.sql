-- What the replication workloads publish, and the routines that they time.

DROP PUBLICATION IF EXISTS pub;
CREATE TABLE items (LIKE t);
CREATE PUBLICATION pub FOR TABLE items;

-- A slot serves one session at a time, so each works on a copy of "origin".  The result
-- stays in memory, so that only decoding spills.
CREATE FUNCTION decode_all(OUT messages bigint, OUT checksum bigint) LANGUAGE plpgsql AS $$
DECLARE
    slot text := 'run_' || pg_backend_pid();
BEGIN
    PERFORM set_config('logical_decoding_work_mem', current_setting('work_mem'), true);
    SET LOCAL work_mem = '2047MB';
    -- A temporary slot goes away even if the query is cancelled, as paired ones are.
    PERFORM pg_copy_logical_replication_slot('origin', slot, true);
    -- Only the inserted rows are the same in every cluster: not LSNs, times or the table's OID.
    SELECT count(*), sum(hashbytea(substr(data, 6))) FILTER (WHERE get_byte(data, 0) = ascii('I'))
    INTO messages, checksum
    FROM pg_logical_slot_peek_binary_changes(
        slot, NULL, NULL, 'proto_version', '1', 'publication_names', 'pub');
    PERFORM pg_drop_replication_slot(slot);
END $$;

-- The server subscribes to itself.  A worker takes its settings from the subscription's owner.
CREATE PROCEDURE apply_all() LANGUAGE plpgsql AS $$
DECLARE
    run text := 'run_' || pg_backend_pid();
    publisher text := format(
        'host=%s port=%s user=%s dbname=%s options=-clogical_decoding_work_mem=%s',
        current_setting('unix_socket_directories'), current_setting('port'),
        user, current_database(), current_setting('work_mem'));
    origin text;
BEGIN
    PERFORM pg_copy_logical_replication_slot('origin', run);
    TRUNCATE items;
    EXECUTE format('CREATE ROLE %I SUPERUSER LOGIN', run);
    IF current_setting('temp_file_compression', true) IS NOT NULL THEN
        EXECUTE format('ALTER ROLE %I SET temp_file_compression FROM CURRENT', run);
    END IF;
    EXECUTE format('CREATE SUBSCRIPTION %I CONNECTION %L PUBLICATION pub'
        ' WITH (connect = false, streaming = on, disable_on_error)', run, publisher);
    EXECUTE format('ALTER SUBSCRIPTION %1$I OWNER TO %1$I; ALTER SUBSCRIPTION %1$I ENABLE', run);
    -- A worker applies only the tables that the catalog lists, which takes a connection.
    INSERT INTO pg_subscription_rel
    SELECT oid, 'items'::regclass, 'r' FROM pg_subscription WHERE subname = run
    RETURNING 'pg_' || srsubid INTO origin;
    COMMIT;

    WHILE coalesce(pg_replication_origin_progress(origin, false), '0/0') = '0/0' LOOP
        ASSERT (SELECT subenabled FROM pg_subscription WHERE subname = run), 'the worker failed';
        PERFORM pg_sleep(0.005);
    END LOOP;

    EXECUTE format('ALTER SUBSCRIPTION %1$I DISABLE;'
        ' ALTER SUBSCRIPTION %1$I SET (slot_name = NONE);'
        ' DROP SUBSCRIPTION %1$I; DROP ROLE %1$I', run);
    COMMIT;
    WHILE (SELECT active FROM pg_replication_slots WHERE slot_name = run) LOOP
        PERFORM pg_sleep(0.005);
    END LOOP;
    PERFORM pg_drop_replication_slot(run);
END $$;
