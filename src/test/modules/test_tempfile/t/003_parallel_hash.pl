
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the compressed batch files of parallel hash joins.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use SpillChecks;
use TempFileTest;
use Test::More;

# temp_file_limit is for one process, so have the leader do all the work.
my $node = start_node(
	q(
enable_mergejoin = off
hash_mem_multiplier = 8
max_parallel_workers = 0
max_parallel_workers_per_gather = 2
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
));
my $join = 'SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k';

# A shared file counts only until it is closed, so one side counts at a time.
check_space($node, 'parallel hash join',
	"SELECT sum(hashtext(t || u)) FROM ($join) j", 0.5);

my $log_start = -s $node->logfile;
check_damage($node, 'parallel hash join', $join);
ok( $node->log_contains(qr/invalid data in .*\.fileset/, $log_start),
	'the damaged files were shared ones');

like(
	check_memory(
		$node,
		'parallel hash join',
		"SET hash_mem_multiplier = 1; EXPLAIN ANALYZE $join AND watch_memory()"
	),
	qr/Parallel Hash Join/,
	'the join was parallel');

done_testing();
