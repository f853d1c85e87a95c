
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test temp_file_compression = auto.  What it chooses depends on timing, except
# near temp_file_limit; the policy itself is tested in policy.sql.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
hash_mem_multiplier = 8
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
));

my $join = 'SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k';
my %queries = (
	'hash join' => [$join],
	'parallel hash join' => [
		$join, 'SET max_parallel_workers_per_gather = 2;
		SET max_parallel_workers = 0;', 0.5
	],
	'tuplestore' => ['SELECT t, count(*) OVER () FROM items'],
	'sort' => ['SELECT * FROM items ORDER BY k'],
	'hash aggregation' =>
	  [ 'SELECT t, count(*) FROM items GROUP BY t', 'SET enable_sort = off;' ]);

foreach my $name (sort keys %queries)
{
	my ($query, $settings, $counted) = @{ $queries{$name} };
	my $sql = ($settings // '')
	  . "SELECT count(*), sum(hashtext(q::text)) FROM ($query) q";

	my (undef, $expected, $log) = $node->psql('postgres',
		"SET client_min_messages = log; $sql");
	my $raw = 0;
	$raw += $_ for $log =~ /, size (\d+)/g;
	my $limit = int(0.6 * ($counted // 1) * $raw / 1024);

	is( $node->safe_psql(
			'postgres', "SET temp_file_compression = auto; $sql;
			SELECT frames_encoded() > 0"),
		"$expected\nt",
		"$name: same result");

	my (undef, undef, $error) =
	  $node->psql('postgres', "SET temp_file_limit = $limit; $sql");
	like($error, qr/exceeds "temp_file_limit"/, "$name: none exceeds limit");
	is( $node->safe_psql(
			'postgres', "SET temp_file_limit = $limit;
			SET temp_file_compression = auto; $sql"),
		$expected,
		"$name: auto stays within it");
}

# The functions raise an error if the contents differ from the model.
is( $node->safe_psql(
		'postgres', q(
		SET temp_file_compression = auto;
		SELECT count(test_buffile_private(seed, 10000000, seed & 1 > 0)),
			count(test_buffile_shared(seed, 1000000, 3001)),
			count(test_tapes(seed, seed & 1 > 0, seed & 2 > 0))
		FROM generate_series(1, 4) seed)),
	'4|4|4',
	'files and tapes agree with their models');

done_testing();
