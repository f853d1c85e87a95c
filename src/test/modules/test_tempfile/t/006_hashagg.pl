
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the compressed partitions of hash aggregation.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use SpillChecks;
use TempFileTest;
use Test::More;

my $node = start_node('enable_sort = off');
my $agg = 'SELECT t, count(*) FROM items GROUP BY t';

check_space($node, 'hash aggregation',
	"SELECT sum(hashtext(t) + count) FROM ($agg) a");
check_damage($node, 'hash aggregation', $agg);

check_memory(
	$node, 'many grouping sets', q(
	EXPLAIN ANALYZE SELECT max(t) FROM items WHERE id < 3000 AND watch_memory()
	GROUP BY k, CUBE (id % 2, id % 3, id % 5, id % 7, id % 11, id % 13, id % 17)));

# Pretend that the table is huge, and fill the hash table with long keys.
$node->safe_psql('postgres',
	"UPDATE pg_class SET reltuples = 2e9 WHERE relname = 'items'");
my $explain = q(
	SET work_mem = '33MB'; SET hash_mem_multiplier = 1;
	EXPLAIN (ANALYZE, TIMING OFF)
	SELECT repeat(t, 30) FROM items WHERE watch_memory() GROUP BY 1);
my $plan = check_memory($node, 'many partitions', $explain);
cmp_ok(
	($plan =~ /Planned Partitions: (\d+)/)[0],
	'>=',
	block_size($node) > 8192 ? 512 : 1024,
	'there were many partitions');

# EXPLAIN must own up to the frame buffers, and show the space really used.
my $figures = qr/Memory Usage: (\d+)kB  Disk Usage: (\d+)kB/;
my ($plain_memory) = $plan =~ $figures;
foreach my $method (compression_methods())
{
	my $log_start = -s $node->logfile;
	my ($memory, $disk) =
	  $node->safe_psql('postgres',
		"SET temp_file_compression = $method; $explain") =~ $figures;
	my $size = $disk * 1024;

	cmp_ok($memory, '>', $plain_memory, "$method: EXPLAIN's memory usage");
	ok($node->log_contains(qr/temporary file: .*, size $size\b/, $log_start),
		"$method: EXPLAIN's disk usage");
}

done_testing();
