
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test compressed logical tapes, and sorts.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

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
