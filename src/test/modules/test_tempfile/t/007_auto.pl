
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the promise of temp_file_compression = auto: what completes under the
# best fixed method in space S completes in 1.2 * S + 1MB.  Nothing here depends
# on timing.  The choices that are made for time are tested in policy.sql.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Temp qw(tempdir);
use List::Util qw(max min);
use SpaceChecks;
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
enable_nestloop = off
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
work_mem = 512kB
maintenance_work_mem = 1MB
));
my $megabyte = 1024**2;
my $block = block_size($node);

# Values of about 64 * n bytes, from the incompressible to the very repetitive.
my %shapes = (
	random => q{(SELECT string_agg(sha512(int8send(id * 99 + g)), '')
		FROM generate_series(1, n) g)},
	hex => q{(SELECT string_agg(encode(sha256(int8send(id * 99 + g)), 'hex'), '')
		FROM generate_series(1, n) g)::bytea},
	words => q{(SELECT string_agg(format('word%s of row %s, ', id * g % 31, g), '')
		FROM generate_series(1, 3 * n) g)::bytea},
	repeats => q{repeat(encode(sha256(int8send(id)), 'hex'), n)::bytea},
	zeroes => q{decode(repeat('00', 64 * n), 'hex')});

my $join = 'SELECT sum(hashtext((a.v || b.v)::text)) FROM t a JOIN t b USING (id)';
my $parallel = 'SET max_parallel_workers_per_gather = 2;';
my %paths = (
	'hash join' => $join,
	'parallel hash join' => "$parallel $join",
	'tuplestore' =>
	  'SELECT sum(hashtext(v::text) + n) FROM (SELECT v, count(*) OVER () AS n FROM t) s',
	'sort' =>
	  'SELECT sum(hashtext(v::text)) FROM (SELECT v FROM t ORDER BY -id OFFSET 9) s',
	'parallel sort' => "$parallel
		SELECT sum(hashtext(v::text)) FROM (SELECT v FROM t ORDER BY -id OFFSET 9) s",
	'merge join' => "SET enable_hashjoin = off; SET enable_mergejoin = on; $join",
	'index build' => 'BEGIN; CREATE INDEX ON t (id) INCLUDE (v); ROLLBACK',
	'hash aggregation' => 'SET enable_sort = off;
		SELECT sum(hashtext(v::text)) FROM (SELECT DISTINCT id, v FROM t) s');

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# Make a table whose first rows have one shape, and the rest another.
sub generate_table
{
	my ($size, $first, $rest) = @_;
	my $n = min(pick(2, 6, 20), int($block / 400));
	my $rows = int($size / (64 * $n + 32));
	my $change = int($rows * rand(0.3));

	$first //= pick(sort keys %shapes);
	$rest //= pick(qw(words repeats zeroes));

	$node->safe_psql(
		'postgres', "DROP TABLE IF EXISTS t;
		CREATE UNLOGGED TABLE t (id int8, v bytea STORAGE PLAIN);
		INSERT INTO t SELECT id,
			CASE WHEN id <= $change THEN $shapes{$first} ELSE $shapes{$rest} END
		FROM generate_series(1::int8, $rows) id, (VALUES ($n)) p (n);
		ANALYZE t");

	return "$change rows of $first, then $rest to $rows";
}

# Return what a session's last statement returns, or its error.
sub attempt
{
	my ($method, $sql) = @_;
	my ($status, $output, $error) = $node->psql('postgres',
		"SET temp_file_compression = $method; SET log_temp_files = -1; $sql");

	return $status ? "failed: $error" : $output;
}

# Run SQL with each fixed method.  Return its result, and the least space that
# its files took in all, in any one tablespace.  No less than its peak, this is
# exact for most paths.
sub measure_space
{
	my ($sql) = @_;
	my ($result, @sizes);

	foreach my $method (compression_methods())
	{
		# A worker's report of deleting shared files might not reach us.
		(undef, $result, my $log) = $node->psql(
			'postgres', "SET temp_file_compression = $method;
			SET max_parallel_workers = 0; SET client_min_messages = log; $sql");
		my %sums = (base => 0);

		$sums{$1} += 4096 * int(($2 + 4095) / 4096)
		  while $log =~ /path "(\w+)[^"]*", size (\d+)/g;
		push @sizes, max values %sums;
	}

	return ($result, min @sizes);
}

# A spill that has taught the session that compression is useless.
my $history = "WITH c AS MATERIALIZED (SELECT sha512(int8send(id)) || sha512(int8send(-id))
	FROM generate_series(1::int8, 8000) id) SELECT FROM c OFFSET 8000;";

sub test_limit
{
	my ($name, $sql) = @_;

	# The limit is for one process, so have the leader do all the work.
	$sql = "SET max_parallel_workers = 0; $sql";

	my ($expected, $space) = measure_space($sql);
	my $limited = sub { sprintf('SET temp_file_limit = %d; %s', $_[0] / 1024, $sql) };

	$space = least_space($space, sub { attempt($_[0], $limited->($_[1])) !~ /^failed/ })
	  if large_tests();
	$sql = $limited->(promised($space));

	is(attempt('auto', "$history $sql"), $expected, "$name: auto is within the limit");

	return attempt('none', $sql) =~ /exceeds "temp_file_limit"/;
}

sub test_disk
{
	my ($name, $sql, $directory) = @_;
	my ($expected, $space) = measure_space($sql);
	my $filler = leave_free($directory, promised($space));

	$sql = "SET temp_tablespaces = small; $sql";
	is(attempt('auto', "$history $sql"), $expected, "$name: auto fits the disk");

	return attempt('none', $sql) =~ /No space left/;
}

# On short tokens in random order, lz4 is the best method by far.
sub test_short_matches
{
	my $sql = $paths{tuplestore};
	my $tokens = min(320, $block / 8);

	$node->safe_psql(
		'postgres', qq{DROP TABLE t;
		CREATE UNLOGGED TABLE t (id int8, v bytea STORAGE PLAIN);
		INSERT INTO t SELECT id,
			(SELECT string_agg(substr(sha256(int4send(hashint4(id * $tokens + g) & 255)), 1, 5), '')
			 FROM generate_series(1, $tokens) g)
		FROM generate_series(1, 4000) id});
	test_limit('short matches', $sql);
	return;
}

# A join spreads its files over a roomy tablespace and a small one.
sub test_tablespaces
{
	my ($directory) = @_;
	my $sql = "SET temp_tablespaces = pg_default, small; $join";

	generate_table(10 * $megabyte, 'repeats', 'repeats');

	my ($expected, $space) = measure_space($sql);
	my $filler = leave_free($directory, promised($space));

	is(attempt('auto', $sql), $expected, 'two tablespaces: auto fits the smaller');
	like(attempt('none', $sql), qr/No space left/, 'two tablespaces: none does not');

	return;
}

# Four sessions fill one disk in turn, and each takes what it may of the rest.
sub test_sessions
{
	my ($directory) = @_;
	my $declare = 'DECLARE c CURSOR WITH HOLD FOR TABLE t';

	generate_table(5 * $megabyte);

	my (undef, $space) = measure_space("$declare; CLOSE c");
	my $filler = leave_free($directory, promised(4 * $space));
	my @sessions = map { $node->background_psql('postgres') } 1 .. 4;
	my $rows = $node->safe_psql('postgres', 'SELECT count(*) FROM t');

	# A held cursor would use the default tablespace.
	$_->query_safe(
		'SET temp_file_compression = auto; SET temp_tablespaces = small;
		BEGIN; DECLARE c SCROLL CURSOR FOR SELECT v, count(*) OVER () FROM t; MOVE c'
	) for @sessions;

	foreach my $session (@sessions)
	{
		is($session->query_safe("MOVE FORWARD ALL c;\n\\echo :ROW_COUNT"),
			$rows - 1, 'one of four sessions on a disk');
	}
	$_->quit for @sessions;
	return;
}

sub test_messages
{
	my ($settings, $reason) = @_;
	my (undef, undef, $messages) = $node->psql('postgres',
		"SET temp_file_compression = auto; SET client_min_messages = debug1;
		$settings; $paths{tuplestore}");

	like(
		$messages,
		qr/DEBUG:  temporary files are short of room, reason: $reason/,
		"a lack of room is logged with the reason \"$reason\"");
	return;
}

my $directory = small_filesystem();
if ($directory)
{
	my $location = tempdir(DIR => $directory, CLEANUP => 1);

	$node->safe_psql('postgres', "CREATE TABLESPACE small LOCATION '$location'");
}

# With room to spare, nothing is compressed for space, before or afterwards.
sub test_fits
{
	my ($name, $sql, $directory) = @_;
	my $raw = 0;

	$sql = "SET max_parallel_workers = 0; SET work_mem = '128kB';
		SET client_min_messages = debug1; $sql";
	$raw += $_ for ($node->psql('postgres', $sql))[2] =~ /, size (\d+)/g;

	my $is_calm = sub {
		my ($status, undef, $messages) = $node->psql('postgres',
			"SET temp_file_compression = auto; $_[0]; $sql");
		return $status == 0 && $messages !~ /short of room/;
	};

	ok($raw > $megabyte && $is_calm->('SET temp_file_limit = ' . int(1.25 * $raw / 1024)),
		"$name: 1.25 times the raw size is no tight limit");

	# Raw files may have an eighth of a disk.
	my $room = 8.2 * $raw;
	if ($directory && $room < 15 * $megabyte)
	{
		my $filler = leave_free($directory, $room);

		ok($is_calm->('SET temp_tablespaces = small'), "$name: nor is a disk with room");
	}
	return;
}

# Whatever completes without compression needs at most 0.1% more with it.
sub test_noise
{
	my ($name, $sql) = @_;
	my $limited = sub {
		"SET max_parallel_workers = 0; SET work_mem = '128kB';
		SET temp_file_limit = $_[0]; $sql";
	};
	my ($low, $high) = (0, 8 * 1024);

	while ($high - $low > 1)
	{
		my $middle = int(($low + $high) / 2);

		(attempt('none', $limited->($middle)) =~ /^failed/ ? $low : $high) = $middle;
	}

	my $expected = attempt('none', $sql);
	cmp_ok($high, '>', 1000, "$name: noise spills");
	is(attempt($_, $limited->(int($high * max_growth($node)) + 1)),
		$expected, "$name, $_: noise within the least limit")
	  foreach all_methods();
	return;
}

# The peak that EXPLAIN shows is the limit that a statement needs.
sub test_peak
{
	my ($name, $sql) = @_;

	$sql = "SET max_parallel_workers = 0; SET work_mem = '128kB'; $sql";
	foreach my $method ('none', all_methods())
	{
		my ($peak) = attempt($method, $sql =~ s/SELECT/EXPLAIN ANALYZE SELECT/r) =~ /^Peak Temp Space: (\d+) kB/m;

		unlike(attempt($method, "SET temp_file_limit = $peak; $sql"), qr/^failed/, "$name, $method: peak is enough");

		# The limit forgets shared files, and "auto" can make do with less.
		like(attempt($method, sprintf('SET temp_file_limit = %d; %s', 0.9 * $peak, $sql)),
			qr/exceeds/, "$name, $method: less is not")
		  unless $method eq 'auto' || $name =~ /parallel hash/;
	}
	return;
}

# For that, tapes must be laid out alike with a limit and without, even if their
# data does not shrink.  "auto" is left out, as it reacts to timing.
sub test_peak_of_tapes
{
	my ($name, $method) = @_;
	my $peaks = sub {
		my $explain = $paths{$name} =~ s/SELECT/EXPLAIN ANALYZE SELECT/r;
		my $output = attempt($method, join ';', "SET max_parallel_workers = 0; SET temp_file_limit = $_[0]",
			map { "SET work_mem = $_; $explain" } 64, 100, 128, 200, 256, 400);

		return join ' ', $output =~ /^Peak Temp Space: (\d+) kB/mg;
	};
	my $unlimited = $peaks->(-1);

	like($unlimited, qr/^\d+( \d+){5}$/, "$name, $method: spills");
	is($peaks->(1000000), $unlimited, "$name, $method: a limit leaves the peak alone");
	return;
}

# It covers all of the statement, and nothing that went before.
sub test_peak_bounds
{
	my $spill = 'SELECT count(*) FROM generate_series(1, 50000)';
	my $peak = sub {
		my (undef, $output) = $node->psql('postgres', shift, on_error_stop => 0);

		return $output =~ /^Peak Temp Space: (\d+) kB/m ? $1 : 0;
	};
	my $expected = $peak->("EXPLAIN ANALYZE $spill");

	$node->safe_psql(
		'postgres', "CREATE FUNCTION in_planning() RETURNS int8 IMMUTABLE LANGUAGE plpgsql AS
			'BEGIN RETURN ($spill); END';
		CREATE FUNCTION before_error() RETURNS void LANGUAGE plpgsql AS
			'BEGIN PERFORM ($spill); EXPLAIN ANALYZE SELECT 1 / (random() * 0)::int;
			EXCEPTION WHEN division_by_zero THEN END'");

	cmp_ok($expected, '>', 0, 'the statement spills');
	is($peak->("EXPLAIN ANALYZE SELECT $_()"), $expected, "peak $_") foreach qw(in_planning before_error);
	is($peak->("$parallel @{[ qq{$join;} x 10 ]} EXPLAIN ANALYZE $spill"), $expected, 'peak after parallel joins');
	is($peak->("$parallel SET temp_file_limit = 300; $join; RESET ALL; EXPLAIN ANALYZE $spill"),
		$expected, 'peak after one that failed');
	return;
}

my ($cases, $limited, $filled) = (0, 0, 0);

srand(1);
foreach my $round (1 .. (large_tests() ? 12 : 1))
{
	my $table;

	foreach my $path (sort keys %paths)
	{
		$table = generate_table(5 * $megabyte) if large_tests() || !$table;

		$cases++;
		$limited += test_limit("$path, $table", $paths{$path});
		$filled += test_disk("$path, $table", $paths{$path}, $directory) if $directory;
	}
}
cmp_ok($limited, '>', $cases / 2, 'most of the limits stop uncompressed files');

generate_table(5 * $megabyte, 'random', 'random');
test_messages("SET temp_file_limit = '4MB'", 'limit');

# A merge frees its input a frame at a time, so needs a few frames to spare.
generate_table(2 * $megabyte * max(1, $block / 8192), 'hex', 'hex');
test_fits($_, $paths{$_}, $directory) foreach sort keys %paths;

test_peak($_, $paths{$_}) foreach grep { !/index/ } sort keys %paths;
test_peak_bounds();

generate_table(2 * $megabyte, 'random', 'random');
test_noise($_, $paths{$_}) foreach sort keys %paths;
foreach my $method (compression_methods())
{
	test_peak_of_tapes($_, $method) foreach 'sort', 'hash aggregation';
}

test_short_matches();

SKIP:
{
	skip 'PG_TEST_SMALL_FILESYSTEM is not set', 1 unless $directory;

	cmp_ok($filled, '>', $cases / 2, 'most of the disks stop uncompressed files');
	generate_table(5 * $megabyte, 'hex', 'hex');
	{
		my $filler = leave_free($directory, 7 * $megabyte);

		test_messages('SET temp_tablespaces = small', 'disk');
	}
	test_tablespaces($directory);
	test_sessions($directory);
}

$node->stop;
done_testing();
