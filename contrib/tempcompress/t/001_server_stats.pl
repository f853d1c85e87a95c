
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test tempcompress_server_stats.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 'logical');

# Even without any library, "auto" makes frames.
$node->append_conf(
	'postgresql.conf', q(
autovacuum = off
compute_query_id = on
logical_decoding_work_mem = 64kB
max_parallel_workers_per_gather = 0
shared_preload_libraries = tempcompress
temp_file_compression = auto
track_io_timing = on
work_mem = 64kB
));
$node->start;

my $items = 'CREATE TABLE items (id int, t text);';
my $fill = q(INSERT INTO items
	SELECT id, repeat('x', 100) FROM generate_series(1, 20000) id;);
my $sort =
  'SELECT FROM (SELECT * FROM items ORDER BY -id) s WHERE s IS NULL;';
my $columns = 'method, frames_written, raw_bytes, stored_bytes, frames_read,
	compress_time, decompress_time, taken_back_bytes';

$node->safe_psql('postgres', "CREATE EXTENSION tempcompress; $items $fill");

sub reset_stats
{
	$node->safe_psql('postgres', 'SELECT tempcompress_server_stats_reset()');
	return;
}

# Returns a query for an aggregate of the rows of one database.
sub stats_query
{
	my ($database, $aggregate) = @_;

	return "SELECT $aggregate FROM tempcompress_server_stats
		WHERE datname = '$database'";
}

sub raw_bytes
{
	return $node->safe_psql('postgres', stats_query($_[0], 'sum(raw_bytes)'));
}

sub error_of
{
	return ($node->psql('postgres', $_[0]))[2];
}

# Run SQL, and check that the server has counted just what the session has.
sub check_session
{
	my ($name, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	reset_stats();
	my ($session, $errors);
	$node->psql(
		'postgres', "$sql SELECT $columns FROM tempcompress_stats()",
		stdout => \$session,
		stderr => \$errors,
		on_error_stop => 0);

	cmp_ok(raw_bytes('postgres'), '>', 1_000_000, "$name: spilled");
	$node->poll_query_until('postgres',
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = 'postgres'"
	) or die 'timed out waiting for the session to end';
	is($node->safe_psql('postgres', stats_query('postgres', $columns)),
		$session, "$name: counted once");

	return $errors;
}

sub test_sessions
{
	check_session('sort', $sort);

	my $before = raw_bytes('postgres');
	$node->safe_psql('postgres', $sort);
	is(raw_bytes('postgres'), 2 * $before, 'sessions add up');

	like(
		check_session(
			'failed query',
			'SELECT id / (id - 20000) AS x, t FROM items ORDER BY x;'),
		qr/division by zero/,
		'the query failed');

	like(
		check_session(
			'parallel query', "
			SET max_parallel_workers_per_gather = 2;
			SET debug_parallel_query = on;
			SET client_min_messages = log;
			SET log_temp_files = 0;
			SELECT pg_backend_pid() AS leader \\gset
			\\warn leader :leader
			$sort"),
		qr/^leader\ (\d+)\n .* pgsql_tmp(?!\1\.)\d/msx,
		'a worker did the sort');

	return unless check_pg_config('#define USE_(LZ4|ZSTD) 1');
	check_session(
		'under a limit', "SET temp_file_limit = '1MB';
		WITH i AS MATERIALIZED (TABLE items)
		SELECT FROM (TABLE i UNION ALL TABLE i) s WHERE s IS NULL;");
	cmp_ok(
		$node->safe_psql(
			'postgres',
			stats_query('postgres', 'sum(stored_bytes - taken_back_bytes)')),
		'<=',
		1024 * 1024,
		'what was not taken back fits the limit');
	return;
}

sub test_privileges
{
	my $view = 'TABLE tempcompress_server_stats';
	my $function = 'SELECT tempcompress_database_stats(1)';

	$node->safe_psql('postgres', 'CREATE ROLE regress_user');
	foreach my $sql ($view, $function)
	{
		like(
			error_of("SET ROLE regress_user; $sql"),
			qr/permission denied/,
			"not for everyone: $sql");
		is(error_of("SET ROLE pg_read_all_stats; $sql"),
			'', "for pg_read_all_stats: $sql");
	}
	like(
		error_of(
			'SET ROLE pg_read_all_stats; SELECT tempcompress_server_stats_reset()'
		),
		qr/permission denied/,
		'a reader cannot reset');
	return;
}

sub test_databases
{
	my $create = 'CREATE DATABASE other OID 50000';

	reset_stats();
	$node->safe_psql('postgres', $create);
	$node->safe_psql('other', "$items $fill $sort");
	cmp_ok(raw_bytes('other'), '>', 0, 'counted in its own database');
	is(raw_bytes('postgres'), 0, 'and not in another');

	$node->safe_psql('postgres', 'SELECT pg_stat_reset()');
	cmp_ok(raw_bytes('other'), '>', 0, 'pg_stat_reset() spares others');
	$node->safe_psql('other', 'SELECT pg_stat_reset()');
	is(raw_bytes('other'), 0, 'but not its own database');

	$node->safe_psql('other', $sort);
	reset_stats();
	is(raw_bytes('other'), 0, 'our reset covers all databases');

	# The session that drops it has a reference to the entry.
	$node->safe_psql('other', $sort);
	my $query = stats_query('other', 'sum(raw_bytes) > 0');
	is( $node->safe_psql(
			'postgres',
			"$query; DROP DATABASE other; $query; $create; $query"),
		"t\n\nf",
		'the counts are dropped with the database');
	return;
}

# The publisher's side and the subscriber's each have a database.
sub test_replication
{
	my $connstr = $node->connstr . ' dbname=publisher';
	my $pids = q(SELECT pid FROM pg_stat_replication
		UNION SELECT pid FROM pg_stat_subscription ORDER BY pid);

	foreach my $database ('publisher', 'subscriber')
	{
		$node->safe_psql('postgres', "CREATE DATABASE $database");
		$node->safe_psql($database, $items);
	}
	$node->safe_psql(
		'publisher', q(
		CREATE PUBLICATION pub FOR TABLE items;
		SELECT pg_create_logical_replication_slot('off', 'pgoutput');
		SELECT pg_create_logical_replication_slot('on', 'pgoutput')));

	# Without streaming the walsender spills, and with it the apply worker.
	foreach my $streaming ('off', 'on')
	{
		$node->safe_psql(
			'subscriber', qq(
			CREATE SUBSCRIPTION "$streaming" CONNECTION '$connstr' PUBLICATION pub
			WITH (create_slot = off, copy_data = off, streaming = $streaming)));
		$node->wait_for_catchup($streaming);
	}
	my $before = $node->safe_psql('postgres', $pids);
	$node->safe_psql('publisher', $fill);

	foreach my $database ('publisher', 'subscriber')
	{
		ok( $node->poll_query_until(
				'postgres',
				stats_query(
					$database,
					'sum(raw_bytes) > 2000000 AND sum(frames_read) > 0')),
			"$database is counted");
	}
	is($node->safe_psql('postgres', $pids), $before, 'while they still run');
	return;
}

sub test_without_preloading
{
	my $temp_bytes =
	  "SELECT temp_bytes FROM pg_stat_database WHERE datname = 'postgres'";

	$node->safe_psql('postgres', $sort);
	$node->stop;
	$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	$node->start;

	cmp_ok($node->safe_psql('postgres', $temp_bytes),
		'>', 0, 'the statistics file can be read without the module');

	foreach my $sql ('TABLE tempcompress_server_stats', 'TABLE tempcompress_statement_stats',
		'SELECT tempcompress_server_stats_reset()')
	{
		like(
			error_of($sql),
			qr/must be loaded via "shared_preload_libraries"/,
			"needs preloading: $sql");
	}
	return;
}

sub test_statements
{
	my $spilled = 'SELECT calls, raw_bytes, stored_bytes FROM tempcompress_statement_stats';

	reset_stats();
	my $session = $node->safe_psql(
		'postgres', "$sort SELECT 1 AS one \\gset
		$sort SELECT 2, sum(raw_bytes), sum(stored_bytes) FROM tempcompress_stats()");

	is($node->safe_psql('postgres', $spilled), $session, 'only a statement that spills has a row');

	my $peak = $node->safe_psql('postgres', 'SELECT peak_bytes FROM tempcompress_statement_stats');
	cmp_ok($peak, '>', 100_000, 'it has a peak');

	reset_stats();
	$node->psql('postgres', "SET temp_file_compression = none; SET temp_file_limit = 200; $sort");
	is($node->safe_psql('postgres', 'SELECT calls, peak_bytes / 1024 FROM tempcompress_statement_stats'),
		'1|' . (200 - 200 % ($node->safe_psql('postgres', 'SHOW block_size') / 1024)),
		'one that fails is counted');

	reset_stats();
	$node->safe_psql('postgres',
		'SET maintenance_work_mem = 64; BEGIN; CREATE INDEX ON items (t); ROLLBACK');
	like($node->safe_psql('postgres', $spilled), qr/\A1\|[1-9]\d*\|\d+\z/, 'so is a utility command');

	reset_stats();
	$node->safe_psql(
		'postgres', 'BEGIN; WITH w AS (INSERT INTO items TABLE items ORDER BY t, id) SELECT 1;
		SELECT 2; ROLLBACK');
	is($node->safe_psql('postgres', 'SELECT calls, peak_bytes > 0 FROM tempcompress_statement_stats'),
		'1|t', 'so is what is spilled after the last row');

	$node->safe_psql(
		'postgres', "CREATE FUNCTION spill() RETURNS int IMMUTABLE LANGUAGE plpgsql
			SET debug_parallel_query = on SET max_parallel_workers_per_gather = 1
			AS 'BEGIN @{[ $sort =~ s/SELECT/PERFORM/r ]} RETURN 1; END';
		CREATE FUNCTION spill_later() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN @{[ $sort =~ s/SELECT/PERFORM/r ]} RETURN NULL; END';
		CREATE TABLE events (n int);
		CREATE CONSTRAINT TRIGGER later AFTER INSERT ON events INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION spill_later()");
	foreach my $sql ('SELECT spill() FROM generate_series(1, 9000); ' x 2,
		'INSERT INTO events VALUES (1), (2), (3); ' x 2,
		($sort =~ s/;/\\;/r) . $sort)
	{
		reset_stats();
		$node->safe_psql('postgres', $sql);
		is($node->safe_psql('postgres', 'SELECT calls FROM tempcompress_statement_stats'), 2, "two calls: $sql");
	}

	reset_stats();
	is( $node->safe_psql(
			'postgres', "SELECT bool_and(peak_bytes > 0) FROM tempcompress_trial('DO \$\$ BEGIN
				PERFORM spill(); PERFORM 1 / (random() * 0)::int;
				EXCEPTION WHEN division_by_zero THEN END \$\$');
			SELECT count(*) FROM tempcompress_statement_stats;
			SELECT sum(raw_bytes) FROM tempcompress_server_stats"),
		"t\n0\n0",
		'a trial has peaks, but is not counted');

	$node->safe_psql(
		'postgres', join('', 'SET temp_file_compression = none;',
			map { 'SELECT FROM generate_series(1, 3000)' . ' UNION ALL SELECT' x ($_ % 40)
					. ' UNION ALL SELECT WHERE true' x ($_ / 40) . ';' } 1 .. 1010));
	is($node->safe_psql('postgres', 'SELECT count(*) FROM tempcompress_statement_stats'),
		1000, 'the rows are bounded');
	return;
}

test_sessions();
test_statements();
test_privileges();
test_databases();
test_replication();
test_without_preloading();

done_testing();
