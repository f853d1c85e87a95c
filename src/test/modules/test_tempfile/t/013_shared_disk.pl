
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test that temp_file_compression = auto keeps its promise on a disk that many
# sessions share, whatever they are doing: what completes under the best codec
# in space S completes in 1.2 * S + 1MB.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Find;
use File::Temp qw(tempdir);
use List::Util qw(shuffle sum0);
use SpaceChecks;
use TempFileTest;
use Test::More;

my $directory = small_filesystem()
  or plan skip_all => 'PG_TEST_SMALL_FILESYSTEM is not set';

my $node = start_node(
	q(
max_connections = 30
enable_mergejoin = off
enable_nestloop = off
log_temp_files = -1
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
temp_tablespaces = small
work_mem = 1MB
));
my $best = (compression_methods())[-1];
my $location = tempdir(DIR => $directory, CLEANUP => 1);

# No codec gains on noise, only zstd does on hex, and both do on words.
$node->safe_psql(
	'postgres', qq(
	CREATE TABLESPACE small LOCATION '$location';
	CREATE FUNCTION noise(id int) RETURNS bytea RETURN
		sha512(int4send(id)) || sha512(int4send(-id)) || sha512(int8send(id));
	CREATE FUNCTION hex(id int) RETURNS bytea RETURN
		encode(substr(noise(id), 1, 96), 'hex')::bytea;
	CREATE FUNCTION words(id int) RETURNS bytea RETURN
		(md5(id::text) || repeat(' went to page ' || id % 97, 10))::bytea;
	CREATE UNLOGGED TABLE words AS SELECT id, words(id) AS v FROM generate_series(1, 150000) id;
	CREATE UNLOGGED TABLE to_hex AS SELECT id,
		CASE WHEN id < 9000 THEN noise(id) ELSE hex(id) END AS v FROM generate_series(1, 30000) id;
	CREATE UNLOGGED TABLE mixed AS SELECT id,
		CASE id / 2500 % 3 WHEN 0 THEN noise(id) WHEN 1 THEN hex(id) ELSE words(id) END AS v
		FROM generate_series(1, 30000) id;
	ANALYZE;
	CREATE FUNCTION wait() RETURNS void LANGUAGE sql PARALLEL RESTRICTED
		AS 'SELECT pg_advisory_lock_shared(1)'));

# This one keeps the others waiting.
my $control = $node->background_psql('postgres');
$control->set_query_timer_restart();
$control->query_safe('SELECT pg_advisory_lock(1)');

# Ways to hold the files of a query, whose rows take the place of %s
my $sort = '(SELECT * FROM %s ORDER BY id + 0 OFFSET 0) s';

# With so little memory, all processes spill, however the rows are dealt out.
my $parallel = 'SET max_parallel_workers_per_gather = 2; SET work_mem = 128;';
my %ways = (
	'finished cursor' => "BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT * FROM $sort; MOVE ALL c",
	'stored result' => 'BEGIN; DECLARE c CURSOR FOR SELECT v, count(*) OVER () FROM %s; MOVE c',
	'wait for a lock' => "SELECT v, wait() FROM $sort",
	'slow client' => "COPY (SELECT * FROM $sort) TO STDOUT",
	'sleep' => "SELECT v, pg_sleep(1000) FROM $sort",
	'Gather Merge' => "$parallel SELECT v, wait() FROM $sort",
	'parallel join' => "$parallel SELECT w.v, wait()
		FROM (SELECT w.v FROM %s JOIN words w USING (id) WHERE w.id < 20000 OFFSET 0) w");

sub rows
{
	my ($table, $count) = @_;

	return "(SELECT * FROM $table WHERE id <= $count) t";
}

sub space_used
{
	my $size = 0;

	find(sub { $size += -s _ if -f $_ }, $location);
	return $size;
}

sub start_session
{
	my ($method, $sql) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->{pid} = $session->query_safe("SET temp_file_compression = $method; SELECT pg_backend_pid()");
	$session->query_until(qr/started/, "\\echo started\n$sql; SET application_name = finished;\n");
	return $session;
}

# Wait until the sessions have got as far as they can, and return whether all
# are holding their files.  None but a failure has finished, or is idle outside
# a transaction.
sub settle
{
	my $pids = join(',', 0, map { $_->{pid} } @_);

	$node->poll_query_until(
		'postgres', "SELECT count(*) = 0 FROM pg_stat_activity
		WHERE (pid IN ($pids) AND application_name <> 'finished' AND state NOT LIKE '%aborted%'
			OR leader_pid IN ($pids))
		AND coalesce(wait_event, '') NOT IN ('advisory', 'ClientWrite', 'PgSleep', 'MessageQueueSend')"
	) or die 'timed out waiting for the sessions';

	return $node->safe_psql(
		'postgres', "SELECT count(*) FROM pg_stat_activity
		WHERE pid IN ($pids) AND state IN ('active', 'idle in transaction')") == @_;
}

sub end_sessions
{
	my $pids = join(',', 0, map { $_->{pid} } @_);

	$control->query_safe("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ($pids)");
	$_->{run}->kill_kill foreach @_;
	$node->poll_query_until('postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid IN ($pids) OR leader_pid IN ($pids)")
	  or die 'timed out waiting for the sessions to end';
	return;
}

sub nothing_is_charged
{
	my ($name) = @_;

	ok($node->poll_query_until('postgres', 'SELECT disk_charges()', '0 0 0'),
		"$name: nothing stays charged");
	return;
}

# Start a session for each command in turn.  Return the space that they then
# hold, or 0 if one has failed.
sub hold
{
	my ($method, @commands) = @_;
	my (@sessions, $holding);

	foreach my $command (@commands)
	{
		push @sessions, start_session($method, $command);
		$holding = settle(@sessions);
	}

	my $space = space_used();
	end_sessions(@sessions);
	return $holding ? $space : 0;
}

# Others have had the disk to themselves when a large sort comes to need it.
sub test_bystanders
{
	my ($way) = @_;
	my @commands = (
		(sprintf($ways{$way}, rows('words', 9000))) x ($way =~ /cursor/ ? 3 : 1),
		sprintf($ways{'finished cursor'}, 'words') =~ s/^/SET work_mem = '8MB';/r);
	my $space = hold($best, @commands);
	my $filler = leave_free($directory, promised($space));

	cmp_ok(hold('auto', @commands), '>', $space, "$way: auto fits, without doing all it could");
	is(hold('none', @commands), 0, "$way: none does not");
	return;
}

# A finished sort keeps its file while a table fills the rest of the disk.
sub test_table
{
	my $create = "CREATE UNLOGGED TABLE copy TABLESPACE small AS
		SELECT * FROM @{[ sprintf($sort, rows('words', 20000)) ]}
		UNION ALL SELECT * FROM words WHERE id < 15000";
	my ($status, $output, $log) = $node->psql(
		'postgres', "SET temp_file_compression = $best;
		SET log_temp_files = 0; SET client_min_messages = log;
		BEGIN; $create; SELECT pg_total_relation_size('copy'); ROLLBACK");
	my $filler = leave_free($directory, promised(sum0($output, $log =~ /, size (\d+)/g)));

	foreach my $method (qw(auto none))
	{
		($status) = $node->psql('postgres', "SET temp_file_compression = $method; BEGIN; $create; ROLLBACK");
		is($status == 0, $method eq 'auto', "beside a table: $method");
	}
	return;
}

# The charges of a failed spill go with its files, while the transaction goes on.
sub test_savepoint
{
	is( with_method(
			$node, 'auto', "\\set ON_ERROR_STOP off
			BEGIN; SAVEPOINT s;
			DECLARE c CURSOR FOR SELECT v, 1 / (id - 2) FROM @{[ sprintf($sort, rows('words', 9000)) ]};
			MOVE c; SELECT disk_charges() <> '0 0 0';
			MOVE c; ROLLBACK TO s; SELECT disk_charges()"),
		"t\n0 0 0",
		'a failure in a savepoint');
	return;
}

# Sessions spill, wait, fail and end in random order, several at a time.  Returns
# whether there was much excess, which depends on the data and on timing.
sub test_random
{
	my ($seed) = @_;
	my $room = 14 * 1024**2;
	my (@kinds, @sessions, @violations);
	my $most = 0;

	srand($seed);
	foreach my $way (sort keys %ways)
	{
		my $rows = rows((qw(words to_hex mixed))[ rand 3 ], 8000 + int(rand 15000));
		my $command = sprintf($ways{$way}, $rows);

		push @kinds, [ $command, hold($best, $command) ];
	}

	my $filler = leave_free($directory, $room);
	my $needed = sub { sum0(map { $_->{needs} } @sessions) };

	foreach my $step (1 .. 12)
	{
		my @failing;

		@sessions = shuffle(@sessions);
		end_sessions(splice(@sessions, 0, rand(3)));

		foreach my $kind (map { $kinds[ rand @kinds ] } 1 .. 3)
		{
			my ($command, $needs) = @$kind;

			next if promised($needed->() + $needs) > $room;
			push @sessions, start_session('auto', $command);
			$sessions[-1]{needs} = $needs;
		}
		push @violations, "step $step: a session failed" unless settle(@sessions);

		my $excess = space_used() - $needed->();
		my ($charged) = split(' ', $control->query_safe('SELECT disk_charges()'));

		push @violations, "step $step: excess of $excess" if $excess > $room / 6;
		push @violations, "step $step: $charged charged for " . space_used()
		  if $charged != space_used();
		$most = $excess if $excess > $most;

		# One that is canceled goes on, but needs nothing any more.
		my $victim = $sessions[ rand @sessions ] or next;
		if ($control->query_safe(
				"SELECT pg_cancel_backend(pid) FROM pg_stat_activity
				WHERE pid = $victim->{pid} AND wait_event IN ('advisory', 'PgSleep')"))
		{
			$victim->query('');
			@sessions = grep { $_ != $victim } @sessions;
			$victim->quit;
		}
	}
	end_sessions(@sessions);

	is_deeply(\@violations, [], "seed $seed: the bound holds throughout");
	nothing_is_charged("seed $seed");
	return $most > $room / 40;
}

test_bystanders($_) foreach sort keys %ways;
nothing_is_charged('bystanders');
{
	my $filler = leave_free($directory, 8 * 1024**2);

	like(
		with_method($node, 'auto', 'EXPLAIN ANALYZE SELECT * FROM ' . sprintf($sort, rows('words', 20000))),
		qr/Temp Compression Reasons: .*disk room/,
		'EXPLAIN says why');
}
test_table();
test_savepoint();

my @seeds = 1 .. (large_tests() ? 10 : 2);
cmp_ok(scalar(grep { test_random($_) } @seeds), '>', @seeds / 2, 'most seeds made for excess');

$control->quit;
$node->stop;
done_testing();
