
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test compressed temporary files at the limits of their size and number.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(max);
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;
use Workloads;

my $node = start_node(
	q(
allow_in_place_tablespaces = on
enable_mergejoin = off
enable_nestloop = off
max_files_per_process = 64
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
));
my @methods = (compression_methods(), 'auto');
my @workloads = create_workloads($node);
my $block = block_size($node);
my $gigabyte = 1024**3;

# Return the output of SQL, and the sizes of its temporary files.
sub run_and_measure
{
	my ($method, $sql) = @_;
	my $log_start = -s $node->logfile;

	my $output = $node->safe_psql('postgres',
		"SET temp_file_compression = $method; $sql");
	return ($output,
		slurp_file($node->logfile, $log_start) =~ /, size (\d+)/g);
}

# The functions raise an error if they read anything but what they wrote.
sub test_frame_boundaries
{
	my ($method) = @_;

	# The ranges allow for what headers and trailers take of a block or chunk.
	my %checks = (
		'empty files' => [
			1, 'SELECT test_buffile_private(1, 0, false),
				test_buffile_shared(1, 0, 100), test_tape_size(0, false, false),
				test_shared_tuplestore(1, 0)'
		],
		'files of about one frame' => [
			6, "SELECT test_buffile_private(d, n * $block + d, n = 1),
				test_buffile_shared(d, n * $block + d, n * $block)
			FROM unnest(ARRAY[1, 4]) n, generate_series(-1, 1) d"
		],
		'tapes of about one frame or block' => [
			3 * 47 * 2,
			"SELECT test_tape_size(n * $block / 2 + d, n = 1, frozen)
			FROM unnest(ARRAY[1, 2, 8]) n, generate_series(-45, 1) d,
				unnest(ARRAY[false, true]) frozen"
		],
		'tuples of about one or two chunks' => [
			2 * 26, "SELECT test_shared_tuplestore(d, 5, n * $block + d)
			FROM unnest(ARRAY[4, 8]) n, generate_series(-24, 1) d"
		]);

	foreach my $name (sort keys %checks)
	{
		my ($count, $sql) = @{ $checks{$name} };

		is( $node->safe_psql(
				'postgres', "SET temp_file_compression = $method;
				SET log_temp_files = -1;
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
	my ($method, $name, $value, $sort_mem, $check) = @_;
	my $rows = "(SELECT id, $value AS v FROM items OFFSET 0) w";

	# All the wide rows go to the same batch.  coalesce() has to be computed
	# below the outer join.
	my $join = "SET hash_mem_multiplier = 1;
		SELECT sum(hashtext(v)) FROM (SELECT k FROM items WHERE id < 8000) i
		LEFT JOIN (SELECT id, coalesce($value, '') AS v FROM items) w
		ON i.k = w.id / 20000 + 7919";

	my %queries = (
		'hash join' => $join,
		'parallel hash join' => "SET max_parallel_workers_per_gather = 1;
			SET max_parallel_workers = 0; $join",
		'tuplestore' => "SELECT sum(hashtext(v) * n / 20000)
			FROM (SELECT v, count(*) OVER () AS n FROM $rows) s",
		'sort' => "SET work_mem = '$sort_mem'; SELECT sum(hashtext(v))
			FROM (SELECT v FROM $rows ORDER BY -id OFFSET 0) s",
		'hash aggregation' => "SET enable_sort = off; SELECT sum(h)
			FROM (SELECT max(hashtext(v)) AS h FROM $rows GROUP BY id) s");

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

foreach my $method (@methods)
{
	test_frame_boundaries($method);
	test_tablespaces($method);
	test_many_files($method, 'hash join', '');
	test_many_files(
		$method,
		'parallel hash join',
		'SET max_parallel_workers_per_gather = 2;');

	# One tuple of 2MB or 200MB, which no method can compress to half.
	my $copies = large_tests() ? 600 : 6;
	test_wide_rows(
		$method,
		'huge tuple',
		"CASE id WHEN 15000 THEN repeat(noise(), $copies + id - 15000) ELSE '' END",
		'64kB',
		sub { cmp_ok($_[1], '>', $copies * 356_000 / 2, $_[0]) });
}

SKIP:
{
	skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
	  unless large_tests();

	# Each of these makes 1.2GB or more.
	test_wide_rows(
		$methods[-2],
		'positions past 1GB',
		"repeat(lpad(id::text, 1000), 60)",
		'32MB', sub { ok($_[1] > 0 && $_[1] < $gigabyte / 4, $_[0]) });
	test_wide_rows(
		$methods[0],
		'second segment',
		'CASE id % 2 WHEN 0 THEN left(noise(), 80000) ELSE right(noise(), 80000) END || id',
		'32MB',
		sub { is($_[1], $gigabyte, $_[0]) });
}

done_testing();
