
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the compressed batch files of hash joins.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use SpillChecks;
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
enable_nestloop = off
hash_mem_multiplier = 8
));
my $join = 'SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k';

check_space($node, 'hash join', "SELECT sum(hashtext(t || u)) FROM ($join) j");
check_damage($node, 'hash join', $join);

# Change the setting while the join is creating, writing and reading files.
my $expected = $node->safe_psql('postgres', $join);
my @methods = ('none', compression_methods());
my $fetches = join(
	'',
	map {
		"SET temp_file_compression = $methods[$_ % @methods]; FETCH 200 c;"
	} 1 .. 100);
ok( $node->safe_psql('postgres', "BEGIN; DECLARE c CURSOR FOR $join; $fetches")
	  eq $expected,
	'setting changes under an open cursor');

check_memory($node, 'few batches',
	"SET hash_mem_multiplier = 1; SELECT count(*) FROM ($join AND watch_memory()) j WHERE t <> u"
);

# Pretend that the table is huge.  Some rows are long enough to be
# written out, however small its batch.  A few rows take us past the first
# batch, by when all the files exist.
$node->safe_psql('postgres',
	"UPDATE pg_class SET reltuples = 5e10 WHERE relname = 'items'");
my $plan = check_memory(
	$node, 'many batches', q(
	SET work_mem = '512kB';
	EXPLAIN (ANALYZE, TIMING OFF)
	SELECT a.t, b.t
	FROM (SELECT id, sometimes_long(id, t) AS t FROM items
		  WHERE watch_memory() OFFSET 0) a
		JOIN items b ON a.id = b.k
	LIMIT 50));
cmp_ok(
	($plan =~ /Batches: (\d+)/)[0],
	'>=',
	block_size($node) > 8192 ? 4096 : 8192,
	'there were many batches');

done_testing();
