
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the detail that log_temp_files gives for compressed files.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(min sum0);
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
hash_mem_multiplier = 8
max_wal_senders = 2
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
wal_level = logical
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
		$log =~ /LOG: \s+ temporary\ file:\ path\ "(.*)",\ size\ ([1-9]\d*)\n
			(?: .* DETAIL: \s+ Size\ before\ compression\ was\ (about\ )?(\d+)\ bytes\.\n )?/xg
	  )
	{
		push @files, { path => $1, size => $2, derived => $3, raw => $4 };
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
	my ($name, $sql, $path) = @_;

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

		ok( @files && !grep({ $_->{path} !~ $path } @files),
			"$name, $method: the expected kind of file");
		is(total('raw', grep { !$_->{derived} } @files), $encoded, "$name, $method: raw size");
	}
	return;
}

# Otherwise they come to about the size of the uncompressed files.
sub test_reused_space
{
	my ($method) = compression_methods();
	my $sql = q(SET work_mem = '256kB'; SELECT max(t)
		FROM (SELECT t FROM items, generate_series(1, 8) g ORDER BY g, k) s);
	my $plain = total('size', files_of('none', $sql));
	my $raw = total('raw', grep { $_->{derived} } files_of($method, $sql));

	ok(abs($raw / $plain - 1) < 0.3, 'sort in several passes')
	  or diag("$raw bytes, against $plain");
	return;
}

# All the outer rows of this join go to one shared file, of two segments.
sub test_segments
{
	my ($method) = compression_methods();
	my $width = min(3900, block_size($node) - 124);

	$node->safe_psql(
		'postgres', qq(
		CREATE UNLOGGED TABLE wide (k int, v bytea STORAGE PLAIN);
		INSERT INTO wide SELECT 1, substr(noise, i % 200 * 4000 + 1, $width)
		FROM generate_series(1, 1131000000 / $width) i,
			(SELECT string_agg(sha512(int4send(g)), '') FROM generate_series(1, 13000) g) n (noise);
		ANALYZE wide));

	my $sql = 'SET max_parallel_workers_per_gather = 2; SET max_parallel_workers = 0;
		SELECT max(length(v)), max(t) FROM wide JOIN items ON wide.k = items.id';
	my $plain = total('size', grep { $_->{path} =~ m{\.fileset/o} } files_of('none', $sql));
	my @files = grep { $_->{derived} } files_of($method, $sql);

	is(scalar(@files), 2, 'each segment has a detail');
	ok(abs(total('raw', @files) / $plain - 1) < 0.01, 'and these add up');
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

# An apply worker's file is closed and reopened many times, and never exported.
sub test_apply_worker
{
	my ($method) = compression_methods();
	my $connstr = $node->connstr
	  . ' dbname=postgres options=-cdebug_logical_replication_streaming=immediate';

	$node->safe_psql(
		'postgres', q(
		CREATE TABLE copied (LIKE items);
		CREATE PUBLICATION pub FOR TABLE copied;
		SELECT pg_create_logical_replication_slot('sub', 'pgoutput');
		CREATE DATABASE subscriber));
	$node->safe_psql(
		'subscriber', qq(
		ALTER DATABASE subscriber SET temp_file_compression = $method;
		CREATE TABLE copied (id int, k int, t text);
		CREATE SUBSCRIPTION sub CONNECTION '$connstr' PUBLICATION pub
		WITH (create_slot = off, copy_data = off, streaming = on)));

	my $log_start = -s $node->logfile;
	my $text = $node->safe_psql(
		'postgres', q(
		INSERT INTO copied SELECT id, k, repeat(t, 8) FROM items LIMIT 1000;
		SELECT sum(length(t)) FROM copied));
	$node->wait_for_log(qr/Size before compression/, $log_start);
	my ($file) = grep { $_->{path} =~ /\.changes/ } logged_files($log_start);

	# The last frame stays in memory.
	ok( $file->{raw} > $text - 4 * block_size($node)
		  && $file->{raw} < 1.1 * $text,
		'apply worker') or diag("$file->{raw} bytes, for $text of text");
	return;
}

test_exact('tuplestore', $window, qr/pgsql_tmp\d+\.\d+$/);
test_exact('hash join', $join, qr/pgsql_tmp\d+\.\d+$/);
test_exact('sort', "SET work_mem = '2MB'; $sort", qr/pgsql_tmp\d+\.\d+$/);
test_exact(
	'parallel hash join',
	"SET max_parallel_workers_per_gather = 2; $join",
	qr/\.fileset/);
test_exact(
	'parallel index build',
	"BEGIN; ALTER TABLE items SET (parallel_workers = 2);
	CREATE INDEX ON items (t); ROLLBACK",
	qr/\.fileset/);
test_reused_space();
test_segments() if large_tests();
test_failed_query();
test_threshold();
test_apply_worker();

done_testing();
