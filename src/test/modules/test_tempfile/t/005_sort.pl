
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test compressed logical tapes, and sorts.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(max);
use SpillChecks;
use TempFileTest;
use Test::More;

my $node = start_node('');
my $sort = 'SELECT t FROM items ORDER BY k';

# The function raises an error if a tape differs from the model.
foreach my $method (compression_methods())
{
	is( $node->safe_psql(
			'postgres', "SET temp_file_compression = $method;
			SELECT count(test_tapes(seed, seed & 1 > 0, seed & 2 > 0))
			FROM generate_series(1, 8) seed"),
		8,
		"$method: tapes agree with the model");
}

check_space($node, 'sort', "SELECT hashtext(string_agg(t, '')) FROM ($sort) s");
check_space(
	$node, 'index build',
	"SET maintenance_work_mem = '1MB'; CREATE INDEX i ON items (t); DROP INDEX i"
);
check_damage($node, 'sort', $sort);

# The leader of a parallel sort imports tapes.
foreach my $method (compression_methods())
{
	my (undef, $decoded, $messages) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		ALTER TABLE items SET (parallel_workers = 2);
		SET client_min_messages = debug1;
		CREATE INDEX i ON items (t); DROP INDEX i;
		ALTER TABLE items RESET (parallel_workers);
		SELECT frames_decoded() > 0");

	like($messages, qr/request for 2 parallel workers/, "$method: parallel");
	is($decoded, 't', "$method: leader reads compressed tapes");
}

# With 32 blocks of memory, a sort does not depend on the allowance for full-size
# frames.  These rows repeat at a distance that small frames would not span.
my $block = $node->safe_psql('postgres', 'SHOW block_size');
my $cursors = join('',
	map { "DECLARE c$_ CURSOR WITH HOLD FOR TABLE items LIMIT 500;" } 1 .. 150);
foreach my $method (compression_methods())
{
	my ($disk) = $node->safe_psql(
		'postgres', "SET temp_file_compression = $method; $cursors
		SET work_mem = @{[ max(64, 32 * $block / 1024) ]};
		EXPLAIN ANALYZE SELECT id / 8,
			(SELECT string_agg(sha256(int4send(id / 8 * 1000 + g)), '')
			 FROM generate_series(1, $block / 64) g)
		FROM items WHERE id < 800 ORDER BY 1") =~ /Disk: (\d+)kB/;

	cmp_ok($disk * 1024, '<', 800 * $block / 4,
		"$method: sort among many files");
}

my $sorts = join(' UNION ALL ',
	('(SELECT * FROM (TABLE items LIMIT 2500) i ORDER BY t, k)') x 100);
check_memory($node, 'many sorts',
	"SELECT count(t) FROM ($sorts) u WHERE watch_memory()");

# The merge must be organized in the same way, and in the same memory.
sub describe_merge
{
	my ($method) = @_;

	my (undef, $memory, $trace) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		SELECT test_merge_memory(500, 256 * 1024);
		SET client_min_messages = log; SET trace_sort = on;
		$sort OFFSET 20000");
	return ($memory, $trace =~ /(merge pass of \d+ input runs on \d+ tapes)/g);
}

my ($plain_memory, @plain_passes) = describe_merge('none');
cmp_ok(scalar @plain_passes, '>', 1, 'there are several merge passes');
foreach my $method (compression_methods())
{
	my ($memory, @passes) = describe_merge($method);

	is_deeply(\@passes, \@plain_passes, "$method: same merge passes");
	cmp_ok($memory, '<', 1.02 * $plain_memory, "$method: 500-way merge");
}

done_testing();
