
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
  block_size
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

# Start a server with additional settings.  If there is nothing to compress
# with, skip the whole test, unless it says that the raw frames of "auto" will
# do.
sub start_node
{
	my ($settings, %params) = @_;

	plan skip_all => 'built without lz4 and zstd'
	  unless compression_methods() || $params{raw_frames_suffice};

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

# The sizes of frames and of all buffers follow from this.
sub block_size
{
	my ($node) = @_;

	return $node->safe_psql('postgres', 'SHOW block_size');
}

1;
