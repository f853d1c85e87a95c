
# Copyright (c) 2026, PostgreSQL Global Development Group

# Compare compressed temporary files with models, and queries with what they
# return when nothing is compressed, also at the limits of size and number.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(max shuffle);
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;
use Workloads;

my $node = start_node(
	q(
allow_in_place_tablespaces = on
max_files_per_process = 64
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
), raw_frames_suffice => 1);
my @methods = all_methods();
my @workloads = create_workloads($node);
my $block = block_size($node);
my $gigabyte = 1024**3;

# The functions raise an error if a tuplestore differs from the model.
sub test_tuplestores
{
	my ($method) = @_;
	my $seeds = large_tests() ? 40 : 4;

	my ($compared, $framed) = split(
		/\n/,
		with_method(
			$node, $method,
			"SELECT min(test_tuplestore(seed, (ARRAY[1, 3, 40])[seed % 3 + 1],
				seed & 1 > 0, seed & 2 > 0))
			FROM generate_series(1, $seeds) seed;
			SELECT frames_decoded() > 0"));
	cmp_ok($compared, '>', 1000, "$method: tuplestores agree with the model");
	is($framed, 't', "$method: tuplestores were made of frames");

	is( with_method(
			$node, $method,
			"SELECT count(test_shared_tuplestore(seed, 3000))
			FROM generate_series(1, $seeds) seed;
			SELECT frames_decoded() > 0"),
		"$seeds\nt",
		"$method: shared tuplestores agree with the model");
	return;
}

sub test_tapes
{
	my ($method) = @_;

	is( with_method(
			$node, $method,
			'SELECT count(test_tapes(seed, seed & 1 > 0, seed & 2 > 0))
			FROM generate_series(1, 8) seed'),
		8,
		"$method: tapes agree with the model");
	return;
}

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# Expressions for a column, in terms of the row number i and a hash h of it.
my @columns = (
	'i % 7 = 0',
	'(h % 100)::int2',
	'h',
	'i::int8 * 1000003',
	'h / 7.0',
	'h::float8 / 3',
	q(date '2000-01-01' + i / 10),
	q('constant'::text),
	'ARRAY[i, h, i % 3]',
	'sha512(int4send(h))',
	q(repeat('ab', h & 63)),
	q(jsonb_build_object('id', i, 'tag', h % 5)),
	q(encode(sha256(int4send(h % 50)), 'hex')));

# Make a table with a unique id, a key k, and columns c1 to c5.
sub generate_table
{
	my ($name) = @_;
	my $rows = 3000 + int(rand 3000);
	my $keys = int($rows / pick(1, 2, 4));
	my $seed = int(rand 1000);
	my @chosen = shuffle @columns;
	my $list = join(
		', ',
		map {
			sprintf(
				'CASE WHEN (h >> %d) & 15 >= %d THEN %s END AS c%d',
				4 * $_, pick(0, 0, 1, 12),
				$chosen[$_], $_)
		} 1 .. 5);

	return "CREATE TABLE $name AS
		SELECT i AS id, nullif((h & 65535) % $keys, 0) AS k, $list
		FROM generate_series(1, $rows) i, hashint4(i + $seed) h;
		ANALYZE $name;";
}

# Make a query of one of several shapes, with a result in no particular order.
sub generate_query
{
	my ($shape, @tables) = @_;
	my ($r, $s) = map { pick(@tables) } 1 .. 2;
	my ($x, $y) = shuffle map { "c$_" } 1 .. 5;
	my $join = pick(qw(INNER LEFT RIGHT FULL));
	my $not = pick('', 'NOT');
	my $setop = pick('UNION', 'INTERSECT ALL', 'EXCEPT');
	my $distance = pick(1, 50, 2000);

	# Stored values of this size would be toasted.
	my $wide = "(SELECT *, repeat(id::text, CASE id % 500 WHEN 0 THEN id * 5
		ELSE 20 END) AS w FROM $r OFFSET 0)";

	my @shapes = (
		"SELECT a, b FROM $r a $join JOIN $s b USING (k)",
		"SELECT a, b.$x FROM $wide a $join JOIN $s b ON a.id = b.k",
		"SELECT * FROM $r a WHERE $not EXISTS
			(SELECT FROM $s b WHERE b.k = a.k AND b::text > a::text)",
		"SELECT k, $x, count(*), max(w) FROM $wide a GROUP BY k, $x",
		"SELECT id, k, $x, $y, count(*) FROM $r
			GROUP BY GROUPING SETS ((id, $x), (k, $y), ())",
		"SELECT *, row_number() OVER (ORDER BY $x DESC, $y, id) FROM $wide a",
		"SELECT a::text FROM $r a $setop SELECT a::text FROM $r a WHERE k > 99",
		"SELECT scroll('SELECT * FROM $wide a ORDER BY $x, id')",
		"SELECT lag(a, $distance) OVER w, lead($y, $distance) OVER w,
			count(*) OVER () FROM $r a WINDOW w AS (ORDER BY k, id)",
		"WITH c AS MATERIALIZED (SELECT * FROM $wide a)
			SELECT a, b.$y FROM c a JOIN c b ON a.id = b.k");

	return $shapes[ $shape % @shapes ];
}

sub generate_settings
{
	my %settings = (
		work_mem => pick(64, 64, 100, 200),
		hash_mem_multiplier => pick(1, 2),
		max_parallel_workers_per_gather => pick(0, 0, 2),
		parallel_leader_participation => pick('on', 'off'),
		enable_nestloop => 'off',
		pick(qw(enable_hashjoin enable_mergejoin enable_sort enable_hashagg))
		  => 'off');

	return join('', map { "SET $_ = $settings{$_}; " } sort keys %settings);
}

sub test_queries
{
	my $count = large_tests() ? 300 : 20;
	my @tables = map { "t$_" } 1 .. $count / 10;
	my $framed = 0;

	srand(1);
	$node->safe_psql('postgres',
		join('', map { generate_table($_) } @tables));

	foreach my $i (1 .. $count)
	{
		my $settings = generate_settings();
		my $query = generate_query($i, @tables);
		my $runs = join(
			'',
			map {
				"SET temp_file_compression = $_;
				SELECT count(*), sum(hashtext(q::text)) FROM ($query) q;"
			} ('none', @methods));

		my ($expected, @results) = split(
			/\n/,
			$node->safe_psql(
				'postgres', "$settings $runs SELECT frames_decoded()"));
		$framed++ if pop(@results) > 0;

		is_deeply(\@results, [ ($expected) x @methods ], "query $i")
		  or diag("$settings\n$query");
	}

	note("$framed of $count queries read frames");
	cmp_ok($framed, '>', $count / 2, 'most of the queries spilled');
	return;
}

# Return the output of SQL, and the sizes of its temporary files.
sub run_and_measure
{
	my ($method, $sql) = @_;
	my $log_start = -s $node->logfile;

	my $output = with_method($node, $method,
		"SET enable_mergejoin = off; SET enable_nestloop = off; $sql");
	return ($output,
		slurp_file($node->logfile, $log_start) =~ /, size (\d+)/g);
}

# The functions raise an error if they read anything but what they wrote.
sub test_frame_boundaries
{
	my ($method) = @_;

	# The ranges allow for what headers take of a frame, block or chunk.
	my %checks = (
		'empty files' => [
			1, 'SELECT test_buffile_private(1, 0, false),
				test_buffile_shared(1, 0, 100), test_shared_tuplestore(1, 0)'
		],
		'files of about one frame' => [
			2 * 11, "SELECT test_buffile_private(d, n * $block + d, n = 1),
				test_buffile_shared(d, n * $block + d, n * $block)
			FROM unnest(ARRAY[1, 4]) n, generate_series(-9, 1) d"
		],
		'empty tapes' => [
			1,
			'SELECT test_tape_size(0, false, false), test_worker_tapes(1, true)'
		],
		'tapes of about one frame or block' => [
			3 * 19 * 2,
			"SELECT test_tape_size(n * $block / 2 + d, n <= 2, frozen)
			FROM unnest(ARRAY[1, 2, 8]) n, generate_series(-17, 1) d,
				unnest(ARRAY[false, true]) frozen"
		],
		'tuples of about one or two chunks' => [
			2 * 26, "SELECT test_shared_tuplestore(d, 5, n * $block + d)
			FROM unnest(ARRAY[4, 8]) n, generate_series(-24, 1) d"
		]);

	foreach my $name (sort keys %checks)
	{
		my ($count, $sql) = @{ $checks{$name} };

		is( with_method(
				$node, $method, "SET log_temp_files = -1;
				WITH c AS MATERIALIZED ($sql) SELECT count(*) FROM c"),
			$count,
			"$method: $name");
	}
	return;
}

sub test_tablespaces
{
	my ($method) = @_;
	my $log_start = -s $node->logfile;

	foreach my $workload (@workloads)
	{
		is_deeply(
			[
				run_workload(
					$node, $workload, $method,
					q(SET temp_tablespaces = s1, s2, s3;
					SELECT attempt(:'command', :'expected')))
			],
			['right rows'],
			"$method: $workload->{name} in several tablespaces");
	}

	my %used = map { $_ => 1 }
	  slurp_file($node->logfile, $log_start) =~ /path "pg_tblspc\/(\d+)/g;
	is(scalar keys %used, 3, "$method: all the tablespaces were used");
	return;
}

# fd.c has to close and reopen these files as they are written and read.
sub test_many_files
{
	my ($method, $name, $settings) = @_;
	my $sql = "$settings SET hash_mem_multiplier = 1;
		SET work_mem = @{[ $block > 8192 ? $block / 128 : 64 ]};
		SELECT sum(hashtext(a.t || b.t)) FROM many a JOIN many b ON a.id = b.k";

	my ($expected) = run_and_measure('none', $sql);
	my ($result, @sizes) = run_and_measure($method, $sql);

	is($result, $expected, "$method: $name with many files");
	cmp_ok(scalar(grep { $_ > 0 } @sizes),
		'>', 64, "$method: $name has more files than descriptors");
	return;
}

# Pass $value, an expression in "id", through each kind of file for each row
# of "items".  $check is given the name of the test and the sizes of the files.
sub test_wide_rows
{
	my ($method, $name, $value, $check) = @_;
	my $rows = "(SELECT id, $value AS v FROM items OFFSET 0) w";

	# All the wide rows go to the same batch.  coalesce() has to be computed
	# below the outer join.
	my $join = "SET hash_mem_multiplier = 1;
		SELECT sum(hashtext(v)) FROM (SELECT k FROM items WHERE id < 8000) i
		LEFT JOIN (SELECT id, coalesce($value, '') AS v FROM items) w
		ON i.k = w.id / 20000 + 7919";

	my $sort_mem = $name eq 'huge tuple' ? '64kB' : '32MB';
	my %queries = (
		'hash join' => $join,
		'parallel hash join' => "SET max_parallel_workers_per_gather = 1;
			SET max_parallel_workers = 0; $join",
		'tuplestore' => "SELECT sum(hashtext(v) * n / 20000)
			FROM (SELECT v, count(*) OVER () AS n FROM $rows) s",
		'sort' => "SET work_mem = '$sort_mem'; SELECT sum(hashtext(v))
			FROM (SELECT v FROM $rows ORDER BY -id OFFSET 0) s",
		'hash aggregation' => "SET enable_sort = off; SELECT sum(h)
			FROM (SELECT max(hashtext(v)) AS h FROM $rows GROUP BY id) s",
	);

	my $expected =
	  $node->safe_psql('postgres', "SELECT sum(hashtext(v)) FROM $rows");

	foreach my $kind (sort keys %queries)
	{
		my ($result, @sizes) = run_and_measure($method, $queries{$kind});

		is($result, $expected, "$method: $kind, $name");
		$check->("$method: $kind, $name, size on disk", max(0, @sizes));
	}
	return;
}

# One tuple of 2MB or 200MB, which no method can compress to half.
sub test_huge_tuple
{
	my ($method) = @_;
	my $copies = large_tests() ? 600 : 6;
	test_wide_rows(
		$method,
		'huge tuple',
		"CASE id WHEN 15000 THEN repeat(noise(), $copies + id - 15000) ELSE '' END",
		sub { cmp_ok($_[1], '>', $copies * 356_000 / 2, $_[0]) });
	return;
}

$node->safe_psql('postgres', "CREATE TABLESPACE s$_ LOCATION ''") for 1 .. 3;

# Pretending that "many" is larger makes for more batches.
# noise() is 356kB, which is more than a frame whatever the block size.
$node->safe_psql(
	'postgres', qq(
	CREATE TABLE many AS SELECT id + 20000 * n AS id, k + 20000 * n AS k, t
		FROM items, generate_series(0, $block / 8192) n;
	ANALYZE many;
	UPDATE pg_class SET reltuples = 1e6 WHERE relname = 'many';
	CREATE FUNCTION noise() RETURNS text IMMUTABLE PARALLEL SAFE
	RETURN (SELECT string_agg(encode(sha512(int4send(i)), 'base64'), '')
		FROM generate_series(1, 4000) i)));

test_queries();

SKIP:
{
	skip 'Injection points not supported by this build', 1
	  unless injection_points();

	# Its chunk, and the headers of that and of the one still being read
	is($node->safe_psql('postgres', 'SELECT test_late_reader(2000)'),
		3, 'a late reader of a shared tuplestore goes straight to its chunk');

	# So many cursors that each keeps only a block of a frame
	my $cursors = 'SET log_temp_files = -1;' . join(
		'',
		map {
			"DECLARE c$_ CURSOR WITH HOLD FOR
			SELECT repeat(t, $block / 1024) FROM items WHERE id < 1000;"
		} 1 .. 200);
	my $turn = join('', map { "MOVE 20 c$_;" } 1 .. 200);
	my ($transfers, $decoded) = split(
		/\|/,
		with_method(
			$node, $methods[0], "$cursors
			SELECT fault_attach('none', 0), frames_decoded() AS decoded \\gset
			@{[ $turn x 5 ]}
			SELECT fault_detach(), frames_decoded() - :decoded"));

	# Each cursor has come to its fifth frame at most.
	cmp_ok($decoded, '>', 1000, 'frames are evicted while they are being read');
	cmp_ok($transfers, '<=', 2 * $decoded, 'and found again without a search');
}

foreach my $method (@methods)
{
	test_tuplestores($method);
	test_tapes($method);
	test_frame_boundaries($method);
	test_tablespaces($method);
	test_many_files($method, 'hash join', '');
	test_many_files(
		$method,
		'parallel hash join',
		'SET max_parallel_workers_per_gather = 2;');
	test_huge_tuple($method);
}

SKIP:
{
	skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
	  unless large_tests() && compression_methods();

	# substr() is slow to count characters, so have the planner do that once.
	my $quarters = join ', ',
	  map { "substr(noise(), $_ * 88000 + 1, 88000)" } 0 .. 3;

	# Each of these makes 1.2GB or more.
	test_wide_rows(
		(compression_methods())[-1],
		'positions past 1GB',
		"repeat(lpad(id::text, 1000), 60)",
		sub { ok($_[1] > 0 && $_[1] < $gigabyte / 4, $_[0]) });
	test_wide_rows(
		$methods[0],
		'second segment',
		"(ARRAY[$quarters])[id % 4 + 1] || id",
		sub { is($_[1], $gigabyte, $_[0]) });
}

done_testing();
