
# Copyright (c) 2026, PostgreSQL Global Development Group

# Interrupt operations while they have compressed temporary files.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
enable_nestloop = off
hash_mem_multiplier = 8
maintenance_work_mem = 1MB
min_parallel_table_scan_size = 0
parallel_leader_participation = off
parallel_setup_cost = 0
parallel_tuple_cost = 0
restart_after_crash = on
test_tempfile.stall = on
));
my @methods = all_methods();

# A file stays empty until its compressed frames add up to a whole write.  Add
# enough noise that the small files of a parallel hash join get that far.
# Unlike an UPDATE, a rewrite keeps the rows in order, which stall() needs.
$node->safe_psql(
	'postgres', q(
	ALTER TABLE items ALTER t TYPE text COLLATE "C" USING t ||
		encode(random_bytes(id, current_setting('block_size')::int / 128), 'hex');
	ANALYZE items));

# stall() returns its second argument, but hangs near the end of the table.
$node->safe_psql(
	'postgres', qq(
	ALTER TABLE items SET (parallel_workers = 2);
	CREATE FUNCTION stall(id int, t text) RETURNS text
		LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS
	\$\$
	BEGIN
		IF id >= 19000 THEN
			IF current_setting('test_tempfile.stall')::bool THEN
				PERFORM pg_sleep($PostgreSQL::Test::Utils::timeout_default);
			END IF;
		END IF;
		RETURN t;
	END
	\$\$;
	CREATE FUNCTION index_items() RETURNS int8 LANGUAGE plpgsql AS
	\$\$
	DECLARE
		result int8;
	BEGIN
		CREATE INDEX i ON items (stall(id, t));
		SELECT reltuples INTO result FROM pg_class WHERE relname = 'i';
		DROP INDEX i;
		RETURN result;
	END
	\$\$;
	CREATE VIEW stalling AS SELECT * FROM items WHERE stall(id, t) = t));

my $join = 'SELECT sum(hashtext(a.t || b.t))
	FROM stalling a JOIN stalling b ON a.id = b.k';
my %commands = (
	'hash join' => $join,
	'parallel hash join' => "SET max_parallel_workers_per_gather = 2; $join",
	'tuplestore' => 'SELECT sum(hashtext(t) + count)
		FROM (SELECT t, count(*) OVER () FROM stalling) s',
	'sort, writing' => q(SELECT hashtext(string_agg(t, ''))
		FROM (SELECT t FROM stalling ORDER BY k) s),
	'sort, merging' => q(SELECT hashtext(string_agg(stall(k, t), ''))
		FROM (SELECT k, t FROM items ORDER BY k) s),
	'parallel index build' => 'SELECT index_items()',
	'hash aggregation' =>
	  'SET enable_sort = off; SELECT sum(hashtext(t) + sum)
		FROM (SELECT t, sum(id) FROM stalling GROUP BY t) s',
);

my %expected = map {
	$_ => $node->safe_psql('postgres',
		"SET test_tempfile.stall = off; $commands{$_}")
} keys %commands;

my $usage = 'SELECT count(*), temp_bytes_in_use(), budget_in_use()
	FROM temp_files';

sub new_session
{
	my ($method) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_safe("SET temp_file_compression = $method");
	return $session;
}

# Start a command, and wait until it has files and hangs.  Returns the PID of
# a process that does so, which is a worker if the command uses any.
sub start_command
{
	my ($session, $name) = @_;
	my $type = $name =~ /parallel/ ? 'parallel worker' : 'client backend';
	my $sleepers = "FROM pg_stat_activity
		WHERE wait_event = 'PgSleep' AND backend_type = '$type'";

	$session->query_until(qr/started/, "\\echo started\n$commands{$name};\n");
	$node->poll_query_until('postgres',
		"SELECT EXISTS (SELECT $sleepers) AND EXISTS (TABLE temp_files)")
	  or die "$name did not get to spill";

	return $node->safe_psql('postgres', "SELECT min(pid) $sleepers");
}

# Wait for a command to fail, and return the error message.
sub wait_for_error
{
	my ($session) = @_;

	$session->query('');
	my ($message) = $session->{stderr} =~ /(?:ERROR|FATAL):  (.*)/;
	$session->{stderr} = '';

	return $message;
}

# Check that nothing is left of a command, and that the session can repeat it.
sub check_recovery
{
	my ($session, $name, $test) = @_;

	is($session->query_safe($usage), '0|0|f', "$test: nothing is left");

	$session->query_safe('SET test_tempfile.stall = off');
	is($session->query_safe($commands{$name}),
		$expected{$name}, "$test: runs afterwards");
	$session->quit;
	return;
}

sub test_cancel
{
	my ($method, $name) = @_;
	my $session = new_session($method);
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	start_command($session, $name);
	$node->safe_psql('postgres', "SELECT pg_cancel_backend($pid)");
	like(
		wait_for_error($session),
		qr/canceling statement due to user request/,
		"$method: $name, cancel");
	check_recovery($session, $name, "$method: $name, cancel");
	return;
}

sub test_timeout
{
	my ($method, $name) = @_;
	my $session = new_session($method);
	my $log_start = -s $node->logfile;
	my $message;

	# Allow more and more time, until it is enough to start spilling.
	for (
		my $ms = 50;
		$ms < 1000 * $PostgreSQL::Test::Utils::timeout_default;
		$ms *= 2)
	{
		$session->query_until(
			qr/started/, "\\echo started
			BEGIN; SET LOCAL statement_timeout = $ms; $commands{$name}; ROLLBACK;
			");
		$message = wait_for_error($session);
		last
		  if $node->log_contains(qr/temporary file: .* size [1-9]/,
			$log_start);
	}

	like(
		$message,
		qr/canceling statement due to statement timeout/,
		"$method: $name, timeout");
	check_recovery($session, $name, "$method: $name, timeout");
	return;
}

sub test_terminated_worker
{
	my ($method, $name) = @_;
	my $session = new_session($method);
	my $pid = start_command($session, $name);

	$node->safe_psql('postgres', "SELECT pg_terminate_backend($pid)");
	like(
		wait_for_error($session),
		qr/terminating .* due to administrator command/,
		"$method: $name, terminated worker");
	check_recovery($session, $name, "$method: $name, terminated worker");
	return;
}

sub test_crash
{
	my ($method, $name) = @_;
	my $session = new_session($method);
	my $pid = start_command($session, $name);
	my $log_start = -s $node->logfile;

	system_or_bail('pg_ctl', 'kill', 'KILL', $pid);
	$node->wait_for_log(qr/ready to accept connections/, $log_start);
	$session->{run}->finish;

	check_recovery(new_session($method), $name, "$method: $name, crash");
	return;
}

# The query fills work_mem, and then writes all of that in one go.  Cancel it
# a little way into that, and count how much more it writes.
sub test_prompt_cancel
{
	my ($method, $name, $query) = @_;

	my (undef, $transfers, $stderr) = $node->psql(
		'postgres',
		"SET temp_file_compression = $method; SET work_mem = '8MB';
		SELECT fault_attach('cancel', 3) \\gset
		WITH noise AS (SELECT k, random_bytes(id, 1000) FROM items OFFSET 0)
		$query;
		SELECT fault_detach()", on_error_stop => 0);

	like(
		$stderr,
		qr/canceling statement due to user request/,
		"$method: dump of a $name is canceled");
	is($transfers, 3, "$method: dump of a $name stops at once");
	return;
}

# A function can catch a cancel and return the rows that it has.  Have one come
# during each of the first writes: in the dump, and within later tuples.
sub test_caught_cancel
{
	my ($method) = @_;

	my @results = split(
		/\n/,
		with_method(
			$node, $method, "SET work_mem = '512kB';" . join(
				'',
				map {
					"SELECT count(*) BETWEEN 1 AND 999 AND
						bool_and(v = random_bytes(n, 50000)) AND max(n) = count(*)
					FROM rows_until_cancel($_) WITH ORDINALITY r (v, n);"
				} 1 .. 30)));

	is_deeply(\@results, [ ('t') x 30 ], "$method: tuplestore after a cancel");
	return;
}

$node->safe_psql(
	'postgres', q(
	CREATE FUNCTION rows_until_cancel(transfer int) RETURNS SETOF bytea
		LANGUAGE plpgsql AS
	$$
	BEGIN
		PERFORM fault_attach('cancel', transfer);
		BEGIN
			RETURN QUERY SELECT random_bytes(generate_series(1, 1000), 50000);
		EXCEPTION WHEN query_canceled THEN
			PERFORM fault_detach();
		END;
	END
	$$));

# Cleaning up has little to do with the method, so they take turns.
my $turn = 0;
foreach my $name (sort keys %commands)
{
	foreach
	  my $method (large_tests() ? @methods : $methods[ $turn++ % @methods ])
	{
		test_cancel($method, $name);
		test_timeout($method, $name);
		test_terminated_worker($method, $name) if $name =~ /parallel/;
		test_crash($method, $name);
	}
}

SKIP:
{
	skip 'Injection points not supported by this build', 1
	  unless injection_points();

	foreach my $method (@methods)
	{
		test_caught_cancel($method);
		test_prompt_cancel($method, 'tuplestore',
			'SELECT *, count(*) OVER () FROM noise');
		test_prompt_cancel($method, 'sort', 'TABLE noise ORDER BY k');
	}
}

done_testing();
