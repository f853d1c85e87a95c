
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test compressed BufFiles through their C interface.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use TempFileTest;
use Test::More;

my $node = start_node('');
my $gigabyte = 1024**3;

sub test_setting
{
	my $valid = join(', ', 'none', compression_methods(), 'auto');

	foreach my $method (qw(pglz lz4 zstd))
	{
		next if grep { $_ eq $method } compression_methods();

		my (undef, undef, $stderr) =
		  $node->psql('postgres', "SET temp_file_compression = $method");
		like($stderr, qr/Available values: $valid\./, "$method is refused");
	}
	return;
}

# The functions raise an error if the file differs from the model.
sub test_model
{
	my ($method) = @_;
	my $size = 10_000_000;

	foreach my $call (
		"test_buffile_private(1, $size, small_frames => false)",
		"test_buffile_private(2, $size, small_frames => true)",
		"test_buffile_shared(3, $size, frame_size => 32768)",
		"test_buffile_shared(4, $size, frame_size => 3001)")
	{
		my $stored = with_method($node, $method, "SELECT $call");

		ok($stored > 0 && $stored < 0.7 * $size, "$method: $call")
		  or diag("stored $stored bytes");
	}

	# Sizes at and around the ends of frames.
	is( with_method(
			$node, $method, q(
			SELECT count(test_buffile_private(n, n * 8184 + d, n % 2 = 1)),
				count(test_buffile_shared(n + d, n * 100 + d, 100))
			FROM unnest(ARRAY[0, 1, 4, 256]) n, generate_series(-1, 1) d
			WHERE n + d >= 0 OR n > 0)),
		'11|11',
		"$method: boundaries");
	return;
}

sub test_errors
{
	my ($method) = @_;

	my ($status, undef, $stderr) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		SET temp_file_limit = 0; SELECT test_buffile_errors()");
	is($status, 0, "$method: file can be closed after errors");
	is_deeply(
		[ $stderr =~ /(?:NOTICE|WARNING):  (.*)/g ],
		[
			'cannot overwrite data in a compressed temporary file',
			'could not read from temporary file: read only 1 of 2 bytes',
			'temporary file size exceeds "temp_file_limit" (0kB)',
			('cannot use temporary file after an earlier error') x 3
		],
		"$method: errors");
	return;
}

sub test_large
{
	my ($method) = @_;
	my $size = $gigabyte + 1_000_000;
	my $frames = $size / (4 * block_size($node));

	cmp_ok(
		with_method($node, $method, "SELECT test_buffile_large($size, true)"),
		'<',
		$size / 200 + 32 * $frames,
		"$method: positions past 1GB");

	# The file is a whole number of records.
	my $record = 8 * block_size($node) + 13;
	my $noise = $record * int(20_000_000 / $record);
	cmp_ok(
		with_method(
			$node, $method, "SELECT test_buffile_large($noise, false)"),
		'<=',
		$noise * max_growth($node),
		"$method: incompressible data hardly grows");

  SKIP:
	{
		skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
		  unless large_tests();

		cmp_ok(
			with_method(
				$node, $method, "SELECT test_buffile_large($size, false)"),
			'>',
			$gigabyte,
			"$method: second segment");
	}
	return;
}

test_setting();
foreach my $method (compression_methods())
{
	test_model($method);
	test_errors($method);
	test_large($method);
}

done_testing();
