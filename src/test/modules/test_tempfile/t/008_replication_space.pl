
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test logical replication on a disk that is too small for uncompressed files.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Temp qw(tempdir);
use PostgreSQL::Test::Utils;
use SpaceChecks;
use TempFileTest;
use Test::More;

my $directory = small_filesystem()
  or plan skip_all => 'PG_TEST_SMALL_FILESYSTEM is not set';

my $node = start_node(
	q(
wal_level = logical
max_wal_senders = 2
wal_retrieve_retry_interval = 100ms
logical_decoding_work_mem = 64kB
debug_logical_replication_streaming = buffered
));
my $slots = $node->data_dir . '/pg_replslot';
my $megabyte = 1024**2;

sub sql
{
	return $node->safe_psql('postgres', shift);
}

# About 8MB, which become more compressible after the first few
my $insert = q{INSERT INTO entries SELECT i,
	CASE WHEN i < 1000 THEN encode(sha512(int4send(i)), 'hex') ELSE repeat(md5(i::text), 16) END
	FROM generate_series(1, 14000) i};

sql('CREATE TABLE entries (id int, body text); CREATE PUBLICATION pub FOR TABLE entries');

# Decode with only so much free space.  Return a checksum, or the error.
sub decode
{
	my ($method, $space) = @_;
	my $filler = leave_free($directory, $space);
	my ($status, $output, $error) = $node->psql(
		'postgres', "SET temp_file_compression = $method; SET work_mem = '64MB';
		SELECT count(*), md5(string_agg(data, '')) FROM pg_logical_slot_peek_binary_changes(
			'slot', NULL, NULL, 'proto_version', '1', 'publication_names', 'pub')");

	return $status ? "failed: $error" : $output;
}

sub test_decoding
{
	$node->stop;
	rename($slots, "$slots.saved") or die "could not rename $slots: $!";
	symlink(tempdir(DIR => $directory, CLEANUP => 1), $slots) or die "could not link $slots: $!";
	$node->start;

	sql("SELECT pg_create_logical_replication_slot('slot', 'pgoutput')");
	sql($insert);

	my $expected = decode('none', 12 * $megabyte);
	my $space = least_space(4 * $megabyte, sub { decode(@_) eq $expected });

	like($expected, qr/^14003\|/, 'decoding: every row is delivered');
	foreach my $method (all_methods())
	{
		like(decode($method, $space / 2), qr/No space left/, "decoding, $method: full disk");
		is_deeply([ glob("$slots/slot/xid*") ], [], "decoding, $method: files are removed");
	}
	is(decode('auto', promised($space)), $expected, 'decoding: auto fits the disk');
	like(decode('none', promised($space)), qr/No space left/, 'decoding: none does not');

	sql("SELECT pg_drop_replication_slot('slot')");
	is_deeply([ glob("$slots/*") ], [], 'decoding: a dropped slot leaves nothing');
	is(sql('SELECT disk_charges()'), '0 0 0', 'decoding: nothing stays charged');

	$node->stop;
	unlink($slots) or die "could not unlink $slots: $!";
	rename("$slots.saved", $slots) or die "could not rename $slots.saved: $!";
	$node->start;
	return;
}

# Have the subscriber try what is pending, with only so much free space.  Return
# whether that was applied.
sub apply
{
	my ($method, $space) = @_;
	my $filler = leave_free($directory, $space);

	sql("ALTER DATABASE subscriber SET temp_file_compression = $method");
	$node->safe_psql('subscriber', 'TRUNCATE entries; ALTER SUBSCRIPTION sub ENABLE');
	$node->poll_query_until('subscriber',
		'SELECT count(*) = 14000 OR NOT (SELECT subenabled FROM pg_subscription) FROM entries')
	  or die 'timed out waiting for the subscriber';
	$node->safe_psql('subscriber', 'ALTER SUBSCRIPTION sub DISABLE');
	$node->poll_query_until('postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type ~ 'apply|walsender'")
	  or die 'timed out waiting for the worker to exit';

	return $node->safe_psql('subscriber', 'SELECT count(*) FROM entries') == 14000;
}

sub test_apply
{
	my $location = tempdir(DIR => $directory, CLEANUP => 1);
	my $connection = $node->connstr('postgres') =~ s/'/''/gr;

	sql("CREATE TABLESPACE small LOCATION '$location';
		CREATE DATABASE subscriber;
		ALTER DATABASE subscriber SET temp_tablespaces = small;
		SELECT pg_create_logical_replication_slot('sub', 'pgoutput')");
	$node->safe_psql(
		'subscriber', "CREATE TABLE entries (id int, body text);
		CREATE SUBSCRIPTION sub CONNECTION '$connection' PUBLICATION pub
		WITH (create_slot = false, copy_data = false, enabled = false,
			streaming = on, disable_on_error)");

	my $log_offset = -s $node->logfile;
	sql($insert);
	ok(apply((compression_methods())[-1], 4 * $megabyte), 'apply: a fixed method fits the disk');
	my ($space) = slurp_file($node->logfile, $log_offset) =~ /\.changes\.0", size (\d+)/;

	sql($insert);
	foreach my $attempt ([ 'none', promised($space) ], [ 'auto', $space / 2 ])
	{
		my $method = $attempt->[0];

		$log_offset = -s $node->logfile;
		ok(!apply(@$attempt) && $node->log_contains(qr/No space left/, $log_offset),
			"apply, $method: full disk");
		is_deeply([ glob("$location/*/pgsql_tmp/*") ], [], "apply, $method: files are removed");
	}
	ok(apply('auto', promised($space)), 'apply: auto fits the disk, and nothing was lost');
	ok($node->poll_query_until('postgres', 'SELECT disk_charges()', '0 0 0'), 'apply: nothing stays charged');
	return;
}

test_decoding();
test_apply();

$node->stop;
done_testing();
