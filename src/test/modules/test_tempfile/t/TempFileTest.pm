
# Copyright (c) 2026, PostgreSQL Global Development Group

# Set-up for the tests of temporary file compression.

package TempFileTest;

use strict;
use warnings FATAL => 'all';
use feature 'state';

use Exporter 'import';
use Fcntl qw(:flock);
use List::Util qw(max);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  start_node
  block_size
  max_growth
  compression_methods
  all_methods
  injection_points
  large_tests
  small_filesystem
  with_method
);

# The methods that this build has.
sub compression_methods
{
	return grep { check_pg_config("#define USE_\U$_\E 1") } qw(lz4 zstd);
}

# All values of the setting that make frames.
sub all_methods
{
	return (compression_methods(), 'auto');
}

sub injection_points
{
	return ($ENV{enable_injection_points} // '') eq 'yes';
}

# Are the tests that take much time or space wanted?
sub large_tests
{
	return scalar(($ENV{PG_TEST_EXTRA} // '') =~ /\btempfile_large\b/);
}

# Return the directory that PG_TEST_SMALL_FILESYSTEM names, if any.  The caller
# has its file system to itself until it exits.
sub small_filesystem
{
	state $lock;
	my $directory = $ENV{PG_TEST_SMALL_FILESYSTEM} or return;

	open($lock, '<', $directory) or die "could not open $directory: $!";
	flock($lock, LOCK_EX) or die "could not lock $directory: $!";

	return $directory;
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

# Run SQL in a new session that uses the method, and return its output.
sub with_method
{
	my ($node, $method, $sql) = @_;

	return $node->safe_psql(
		'postgres',
		"SET temp_file_compression = $method; $sql");
}

# The sizes of frames and of all buffers follow from this.
sub block_size
{
	my ($node) = @_;

	return $node->safe_psql('postgres', 'SHOW block_size');
}

# The factor by which incompressible data may grow.  Smaller blocks mean more
# frames, and so more headers.
sub max_growth
{
	my ($node) = @_;

	return 1 + 0.001 * max(1, 8192 / block_size($node));
}

1;
