
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the detail that log_temp_files gives for compressed files.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(sum0);
use PostgreSQL::Test::Utils;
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

my $window = 'SELECT max(t), max(n)
	FROM (SELECT t, count(*) OVER () AS n FROM items) w';
my $join =
  'SELECT max(a.t), max(b.t) FROM items a JOIN items b ON a.id = b.k';
my $sort = 'SELECT max(t) FROM (SELECT t FROM items ORDER BY k) s';

# Returns the files that were logged since an offset, and were not empty.
sub logged_files
{
	my ($log_start) = @_;
	my $log = slurp_file($node->logfile, $log_start);
	my @files;

	while (
		$log =~ /LOG: \s+ temporary\ file:\ path\ ".*",\ size\ ([1-9]\d*)\n
			(?: .* DETAIL: \s+ Size\ before\ compression\ was\ (\d+)\ bytes\.\n )?/xg
	  )
	{
		push @files, { size => $1, raw => $2 };
	}
	return @files;
}

# Run SQL, and return its files.
sub files_of
{
	my ($method, $sql) = @_;
	my $log_start = -s $node->logfile;

	$node->psql('postgres', "SET temp_file_compression = $method; $sql");
	return logged_files($log_start);
}

sub total
{
	my ($field, @files) = @_;

	return sum0(map { $_->{$field} } @files);
}

# If no space is reused, the details add up to just what was compressed.
sub test_exact
{
	my ($name, $sql) = @_;

	my @plain = files_of('none', $sql);
	ok( @plain && !grep({ defined $_->{raw} } @plain),
		"$name: no detail without compression");

	foreach my $method (all_methods())
	{
		my $log_start = -s $node->logfile;
		my ($encoded) =
		  with_method($node, $method, "$sql; SELECT bytes_encoded()") =~
		  /(\d+)\z/;
		my @files = logged_files($log_start);

		cmp_ok($encoded, '>', 0, "$name, $method: spills");
		is(total('raw', @files), $encoded, "$name, $method: raw size");
	}
	return;
}

# Where the size is not at hand, it is left out.
sub test_absent
{
	my ($name, $sql) = @_;
	my @files = files_of((compression_methods())[0], $sql);

	ok(@files && !grep({ defined $_->{raw} } @files), "$name: no detail");
	return;
}

sub test_failed_query
{
	my ($method) = compression_methods();
	my ($file) = files_of($method, "SET temp_file_limit = 200; $window");

	cmp_ok($file->{size}, '<=', 200 * 1024, 'the query hit its limit');
	cmp_ok($file->{raw}, '>', 2 * $file->{size}, 'and its file has a detail');
	return;
}

sub test_threshold
{
	my ($method) = compression_methods();
	my ($file) = files_of($method, $window);
	my $limit = int($file->{size} / 1024);
	my $above = $limit + 1;

	is(scalar(files_of($method, "SET log_temp_files = $limit; $window")),
		1, 'logged at the threshold');
	is(scalar(files_of($method, "SET log_temp_files = $above; $window")),
		0, 'the threshold applies to the stored size');
	return;
}

test_exact('tuplestore', $window);
test_exact('hash join', $join);
test_exact('sort', "SET work_mem = '2MB'; $sort");
test_absent('sort in several passes', $sort);
test_absent('parallel hash join',
	"SET max_parallel_workers_per_gather = 2; $join");
test_absent(
	'parallel index build',
	"BEGIN; ALTER TABLE items SET (parallel_workers = 2);
	CREATE INDEX ON items (t); ROLLBACK");
test_absent('file of two segments',
	'SELECT test_buffile_large(1075000000, false)')
  if large_tests();
test_failed_query();
test_threshold();

done_testing();
