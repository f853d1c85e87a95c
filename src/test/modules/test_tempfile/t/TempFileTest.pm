
# Copyright (c) 2026, PostgreSQL Global Development Group

# Set-up for the tests of temporary file compression.

package TempFileTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  start_node
  compression_methods
  large_tests
);

# The methods that this build has.
sub compression_methods
{
	return grep { check_pg_config("#define USE_\U$_\E 1") } qw(lz4 zstd);
}

# Are the tests that take much time or space wanted?
sub large_tests
{
	return scalar(($ENV{PG_TEST_EXTRA} // '') =~ /\btempfile_large\b/);
}

# Start a server with additional settings, or skip the whole test if there is
# nothing to compress with.
sub start_node
{
	my ($settings) = @_;

	plan skip_all => 'built without lz4 and zstd'
	  unless compression_methods();

	my $node = PostgreSQL::Test::Cluster->new('main');
	$node->init;
	$node->append_conf(
		'postgresql.conf', qq(
autovacuum = off
log_temp_files = 0
max_parallel_workers_per_gather = 0
work_mem = 64kB
$settings));
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION test_tempfile');

	return $node;
}

1;
