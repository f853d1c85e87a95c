
# Copyright (c) 2026, PostgreSQL Global Development Group

# Run out of space for compressed temporary files, and make their reads and
# writes fail or fall short.
#
# To have a file system really fill up, set PG_TEST_SMALL_FILESYSTEM to a
# directory on a tmpfs of about 16MB that nothing else is using.  The test
# relies on being able to make directories there when it is full.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Errno qw(ENOSPC);
use File::Temp;
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;
use Workloads;

my $node = start_node('log_temp_files = -1');
my @methods = all_methods();
my @workloads = create_workloads($node);
my $exceeded = qr/^53400 temporary file size exceeds "temp_file_limit"/;

$node->safe_psql(
	'postgres', q(
	CREATE FUNCTION attempt_within(kb int, command text, expected text)
		RETURNS text LANGUAGE plpgsql SET temp_file_limit = -1 AS
	$$
	BEGIN
		PERFORM set_config('temp_file_limit', kb::text, true);
		RETURN attempt(command, expected);
	END
	$$;

	-- Return rows, carrying on after an error.
	CREATE FUNCTION stubborn_rows() RETURNS SETOF items LANGUAGE plpgsql
		SET temp_file_limit = 100 AS
	$$
	BEGIN
		BEGIN
			RETURN QUERY TABLE items;
		EXCEPTION WHEN configuration_limit_exceeded THEN
			SET LOCAL temp_file_limit = -1;
		END;
		IF current_setting('test_tempfile.write_again')::bool THEN
			RETURN QUERY TABLE items;
		END IF;
	END
	$$;

	-- Fetch from a cursor, carrying on after an error.
	CREATE FUNCTION stubborn_fetch(query text) RETURNS text LANGUAGE plpgsql
		SET temp_file_limit = 100 AS
	$$
	DECLARE
		c refcursor;
		r record;
	BEGIN
		OPEN c SCROLL FOR EXECUTE query;
		BEGIN
			MOVE FORWARD ALL FROM c;
		EXCEPTION WHEN configuration_limit_exceeded THEN
			SET LOCAL temp_file_limit = -1;
		END;
		FETCH FIRST FROM c INTO r;
		RETURN r;
	END
	$$));

# Raise the limit step by step, from nothing to enough.
sub test_limit
{
	my ($method, $workload) = @_;
	my $name = "$method: $workload->{name}, temp_file_limit";
	my $step = $workload->{workers} ? 7 : 1;

	my @outcomes = run_workload(
		$node, $workload, $method, "
		SELECT attempt_within((2 ^ n)::int - 1, :'command', :'expected')
		FROM generate_series(0, 14, $step) n");

	check_outcomes($name, $exceeded, @outcomes);
	ok($outcomes[0] =~ $exceeded && $outcomes[-1] eq 'right rows',
		"$name: decides the outcome");
	return;
}

# A write can fail in the middle of a tuple.  What outlives the error must not
# pass the pieces off as rows.
sub test_use_after_write
{
	my ($method) = @_;
	my $attempt = sub {
		return $node->safe_psql(
			'postgres',
			"SET temp_file_compression = $method; SET enable_mergejoin = off;
			$_[1] SELECT attempt(\$q\$$_[0]\$q\$, '')");
	};

	foreach my $write_again ('on', 'off')
	{
		is( $attempt->(
				'SELECT count(*) FROM stubborn_rows()',
				"SET test_tempfile.write_again = $write_again;"),
			'55000 cannot use temporary file after an earlier error',
			"$method: tuplestore after an error, writing $write_again");
	}

	my %cursors = (
		'hash join' => 'SELECT * FROM items a JOIN items b ON a.id = b.k',
		'tuplestore' => 'SELECT t, count(*) OVER () FROM items',
		'sort' => 'SELECT * FROM items ORDER BY k',
		'hash aggregation' => 'SELECT t, count(*) FROM items GROUP BY t',
	);

	foreach my $name (sort keys %cursors)
	{
		like(
			$attempt->(
				"SELECT stubborn_fetch('$cursors{$name}')",
				'SET enable_sort = off;'),
			qr/^55000 portal ".*" cannot be run/,
			"$method: cursor for $name after an error");
	}
	return;
}

# Fail over and over in one transaction, in each workload by turns.
sub test_repeated_failures
{
	my $count = large_tests() ? 10_000 : 500;
	my @chosen = grep { $_->{node} && $_->{name} !~ /workers/ } @workloads;
	my $rounds = int($count / @chosen);

	# generate_series() in FROM would have a temporary file of its own.
	my $fail = sub {
		my ($times) = @_;

		return join(
			'',
			map {
				my $method = $methods[ $_ % @methods ];

				"SAVEPOINT s; $chosen[$_]{settings}
				SET temp_file_compression = $method;
				SELECT count(*) FROM (SELECT generate_series(1, $times) AS n) s
				WHERE attempt_within(n % 8, \$q\$$chosen[$_]{command}\$q\$, '')
					LIKE '53400%';
				ROLLBACK TO s; RELEASE s;"
			} 0 .. $#chosen);
	};

	# The codecs do not use memory contexts, so ask the kernel too if we can.
	# TopTransactionContext grows a little even without compression.
	my $measure = q(
		SELECT 'memory', sum(total_bytes / 1024), coalesce(substring(
			pg_read_file('/proc/self/status', true) FROM 'VmData:\s*(\d+)'), '0')
		FROM pg_backend_memory_contexts WHERE name <> 'TopTransactionContext';);

	my $output = $node->safe_psql('postgres',
			'BEGIN;'
		  . $fail->(20)
		  . "$measure $measure"
		  . $fail->($rounds)
		  . "$measure COMMIT");
	my ($contexts_before, $data_before, $contexts_after, $data_after) =
	  ($output =~ /^memory\|(\d+)\|(\d+)$/mg)[ 2 .. 5 ];

	is_deeply(
		[ $output =~ /^(\d+)$/mg ],
		[ (20) x @chosen, ($rounds) x @chosen ],
		"$rounds failures of each workload");
	note("memory contexts: $contexts_before kB, then $contexts_after kB");
	note("data segment: $data_before kB, then $data_after kB");
	cmp_ok(
		$contexts_after, '<=',
		$contexts_before + 32,
		'failures do not grow the memory contexts');

  SKIP:
	{
		# A sanitizer maps terabytes, and holds on to memory that is freed.
		skip 'the size of the process is not known', 1
		  unless $data_before > 0 && $data_before < 256 * 1024;

		cmp_ok(
			$data_after, '<=',
			$data_before + 2048,
			'failures do not grow the process');
	}
	return;
}

# Fill a file system, and then give back more and more of it.
sub test_full_file_system
{
	my ($parent) = @_;
	my $dir = File::Temp->newdir(DIR => $parent);
	my $no_space = qr/^53100 could not (write to|create) .*pgsql_tmp/;
	my %outcomes;

	mkdir("$dir/space") or die "mkdir $dir/space: $!";
	$node->safe_psql('postgres',
		"CREATE TABLESPACE small LOCATION '$dir/space'");

	open(my $ballast, '>:raw', "$dir/ballast") or die "open $dir/ballast: $!";
	my $size = 0;
	while (my $written = syswrite($ballast, 'x' x 4096))
	{
		$size += $written;
		die "$parent is not on a small file system" if $size > 256 * 1024**2;
	}
	die "write $dir/ballast: $!" unless $! == ENOSPC;

	foreach my $free_kb (0, 4, 12, 28, 60, 124, 252, $size / 1024)
	{
		truncate($ballast, $size - 1024 * $free_kb)
		  or die "truncate $dir/ballast: $!";

		foreach my $workload (@workloads)
		{
			my $sql = join(
				'',
				map {
					"SET temp_file_compression = $_;
					SELECT attempt(:'command', :'expected');"
				} @methods);

			push @{ $outcomes{ $workload->{name} } },
			  run_workload($node, $workload, 'none',
				"SET temp_tablespaces = small; $sql");
		}
	}
	close($ballast) or die "close $dir/ballast: $!";

	foreach my $name (sort keys %outcomes)
	{
		my @outcomes = @{ $outcomes{$name} };
		my $errors =
		  check_outcomes("$name, full file system", $no_space, @outcomes);

		note("$name: $errors errors in " . @outcomes . ' cases');
		ok( $outcomes[0] =~ $no_space && $outcomes[-1] eq 'right rows',
			"$name, full file system: decides the outcome");
	}

	$node->safe_psql('postgres', 'DROP TABLESPACE small');
	return;
}

my $io_error = qr/^58030 could not (read|write to) file ".*pgsql_tmp.*"/;
my %errors = (
	eio => $io_error,
	partial => $io_error,

	# Writing nothing means that the disk is full, and reading nothing that
	# the file is shorter than it should be.
	nothing =>
	  qr/^(53100 could not write to|XX001 invalid data in) .*pgsql_tmp/);

# Returns the outcomes of the cases in which the fault struck.
sub run_faults
{
	my ($workload, $method, $kind, $cases, $options) = @_;

	return run_workload(
		$node, $workload, $method, "
		SELECT outcome FROM attempt_with_faults(:'command', :'expected',
			'{$kind}', $cases @{[ $options // '' ]})
		WHERE struck OR outcome <> 'right rows'");
}

# $cases can be NULL, to fail each transfer in turn.  That takes in the first
# frame and the last, and whatever else a file has.
sub test_failure
{
	my ($method, $workload, $kind, $cases, $options) = @_;
	my $name = "$method: $workload->{name}, $kind";

	my @outcomes = run_faults($workload, $method, $kind, $cases, $options);
	my $errors = check_outcomes($name, $errors{$kind}, @outcomes);

	note("$name: $errors errors in " . @outcomes . ' cases');
	is($errors, scalar @outcomes, "$name: every failure is reported");
	return;
}

sub test_short_transfers
{
	my ($method, $workload, $cases, $options) = @_;
	my @outcomes = run_faults($workload, $method, 'short', $cases, $options);

	like(
		join(',', @outcomes),
		qr/^right rows(,right rows)*$/,
		"$method: $workload->{name}, short transfers are completed");
	return;
}

# A read can fail in the middle of a tuple, and leave the position unknown.
sub test_use_after_read
{
	my ($method) = @_;

	my (undef, undef, $stderr) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE items;
		DO \$\$
		DECLARE
			c refcursor := 'c';
		BEGIN
			PERFORM fault_attach('eio', 2);
			BEGIN
				MOVE FORWARD ALL FROM c;
			EXCEPTION WHEN io_error THEN
				RAISE NOTICE 'caught';
			END;
			PERFORM fault_detach();
			MOVE FIRST FROM c;
		END
		\$\$");
	like(
		$stderr,
		qr/NOTICE:  caught.*ERROR:  portal "c" cannot be run/s,
		"$method: held cursor after a failed read");

	(undef, undef, $stderr) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		INSERT INTO watched TABLE items");
	like(
		$stderr,
		qr/NOTICE:  caught.*ERROR:  cannot use temporary file after an earlier error/s,
		"$method: transition table after a failed read");
	return;
}

$node->safe_psql(
	'postgres', q(
	CREATE TABLE watched (LIKE items);
	CREATE FUNCTION read_twice() RETURNS trigger LANGUAGE plpgsql AS
	$$
	BEGIN
		PERFORM fault_attach('eio', 2);
		BEGIN
			PERFORM count(*) FROM new_rows;
		EXCEPTION WHEN io_error THEN
			RAISE NOTICE 'caught';
		END;
		PERFORM fault_detach();
		PERFORM count(*) FROM new_rows;
		RETURN NULL;
	END
	$$;
	CREATE TRIGGER read_twice AFTER INSERT ON watched
		REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION read_twice()));

sub test_transfers
{
	my ($method, $workload) = @_;

	foreach my $kind (sort keys %errors)
	{
		my $cases = large_tests() ? 10 : 2;

		# Fail every transfer once, except where that would be slow.
		$cases = 'NULL'
		  if $kind eq 'eio'
		  && $method eq $methods[0]
		  && (large_tests() || !$workload->{workers});
		test_failure($method, $workload, $kind, $cases);
	}
	test_short_transfers($method, $workload, large_tests() ? 4 : 1);
	return;
}

foreach my $method (@methods)
{
	test_limit($method, $_) foreach @workloads;
	test_use_after_write($method);
}
test_repeated_failures();

SKIP:
{
	skip 'Injection points not supported by this build', 1
	  unless injection_points();

	foreach my $method (@methods)
	{
		test_transfers($method, $_) foreach @workloads;
		test_use_after_read($method);
	}
}

SKIP:
{
	skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
	  unless large_tests();

	# This allows the first segment, and nothing more.
	my ($outcome) = run_workload($node, segment_workload(), $methods[0],
		"SELECT attempt_within(1024 * 1024, :'command', :'expected')");

	like($outcome, $exceeded, 'temp_file_limit at a segment boundary');

	skip 'Injection points not supported by this build', 1
	  unless injection_points();

	# Fail the transfers on either side of the boundary.
	my $workload = segment_workload();

	test_failure($methods[0], $workload, $_, 'NULL', ', segment_ends => true')
	  foreach qw(eio nothing);
	test_short_transfers($methods[0], $workload, 2, ', segment_ends => true');
}

SKIP:
{
	skip 'PG_TEST_SMALL_FILESYSTEM is not set', 1
	  unless $ENV{PG_TEST_SMALL_FILESYSTEM};

	test_full_file_system(small_filesystem());
}

ok(!$node->log_contains(qr/WARNING/), 'there were no warnings');

done_testing();
