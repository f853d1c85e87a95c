# Copyright (c) 2026, PostgreSQL Global Development Group

# Test temp_file_compression on the files in which apply workers keep streamed
# transactions.

use strict;
use warnings FATAL => 'all';
use File::Basename;
use List::Util qw(sum0);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = PostgreSQL::Test::Cluster->new('publisher');
$publisher->init(allows_streaming => 'logical');
$publisher->append_conf(
	'postgresql.conf', q{
logical_decoding_work_mem = 64kB
debug_logical_replication_streaming = buffered
max_connections = 20
max_prepared_transactions = 1
});
$publisher->start;

# "immediate" makes a leader pass transactions to parallel workers in files.
my $subscriber = PostgreSQL::Test::Cluster->new('subscriber');
$subscriber->init;
$subscriber->append_conf(
	'postgresql.conf', q{
debug_logical_replication_streaming = immediate
max_prepared_transactions = 1
wal_retrieve_retry_interval = 100ms
});
$subscriber->start;

my @methods = split /\n/, $subscriber->safe_psql(
	'postgres',
	q{SELECT m FROM pg_settings, unnest(enumvals) m
	  WHERE name = 'temp_file_compression' AND m <> 'none'});

$_->safe_psql('postgres', 'CREATE TABLE items (id int, body text)')
  foreach ($publisher, $subscriber);
$publisher->safe_psql('postgres', 'CREATE PUBLICATION pub FOR TABLE items');
$subscriber->safe_psql('postgres',
		"CREATE SUBSCRIPTION sub CONNECTION '"
	  . $publisher->connstr
	  . " dbname=postgres' PUBLICATION pub "
	  . 'WITH (streaming = on, two_phase, copy_data = off)');
my $writer = $publisher->background_psql('postgres');
$writer->set_query_timer_restart();
my $last_id = 0;

# With larger blocks, it takes more rows before anything is written.
my $scale = $subscriber->safe_psql('postgres',
	"SELECT greatest(current_setting('block_size')::int / 8192, 1)");

sub insert
{
	my $first = $last_id + 1;

	$last_id += $scale * shift;
	return "INSERT INTO items SELECT i, repeat(md5(i::text), 4) "
	  . "FROM generate_series($first, $last_id) i;";
}

sub changes_files
{
	return glob($subscriber->data_dir . '/base/pgsql_tmp/*/*.changes.*');
}

sub stored
{
	return sum0(map { -s } changes_files());
}

# A plain file begins with the length and type of a STREAM START or RELATION.
sub has_frames
{
	my ($length, $type) = unpack('La', slurp_file(shift));

	return !($length < 1000 && $type =~ /[SR]/);
}

sub set_method
{
	my $method = shift;

	$subscriber->append_conf('postgresql.conf',
		"temp_file_compression = $method");
	$subscriber->reload;
	$subscriber->poll_query_until('postgres', 'SHOW temp_file_compression',
		$method)
	  or die 'timed out waiting for the reload';
	return;
}

# Wait until the subscriber has received all there is, committed or not.
sub catch_up
{
	$publisher->wait_for_catchup(
		'sub', 'write',
		$publisher->safe_psql(
			'postgres',
			"SELECT pg_logical_emit_message(false, 'sync', '', true)"));
	return;
}

# Run commands in the open transaction, and let them be streamed.
sub stream
{
	$writer->query_safe(shift);
	catch_up();
	return;
}

sub check_applied
{
	my $name = shift;
	my $query =
	  "SELECT count(*), md5(string_agg(id || body, '' ORDER BY id)) FROM items";

	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$publisher->wait_for_catchup('sub');
	is( $subscriber->safe_psql('postgres', $query),
		$publisher->safe_psql('postgres', $query),
		"$name: rows");
	is_deeply([ changes_files() ], [], "$name: files are removed");
	return;
}

# Appends, aborts and a change of the setting.  Returns the size of the file
# after its first rows.
sub test_transaction
{
	my ($streaming, $method, $next) = @_;
	my $name = "streaming $streaming, $method, then $next";
	my $log_offset = -s $subscriber->logfile;

	set_method($method);
	stream('BEGIN; TRUNCATE items;' . insert(5000));
	my $first_size = stored();
	is(has_frames((changes_files())[0]), $method ne 'none', "$name: kind of file");

	set_method($next);
	stream('SAVEPOINT a;' . insert(3000) . 'SAVEPOINT b;' . insert(400));
	stream('ROLLBACK TO b;' . insert(400));
	my $size = stored();
	stream('ROLLBACK TO a');
	cmp_ok(stored(), '<', $size, "$name: abort frees space")
	  if $streaming eq 'on';

	stream(insert(500) . "PREPARE TRANSACTION 'p'");
	$writer->query_safe("COMMIT PREPARED 'p'");
	check_applied($name);
	ok(!$subscriber->log_contains(qr/ERROR/, $log_offset), "$name: no error");
	ok( $subscriber->log_contains(
			qr/will serialize the remaining changes/, $log_offset),
		"$name: file is for a parallel worker") if $streaming eq 'parallel';

	return $first_size;
}

sub test_methods
{
	my $streaming = shift;
	my $plain = test_transaction($streaming, 'none', $methods[0]);

	foreach my $method (@methods)
	{
		my $size = test_transaction($streaming, $method, 'none');

		next if $method eq 'auto';
		cmp_ok($size, '>', 0,
			"streaming $streaming, $method: file is written");
		cmp_ok(
			$size, '<',
			0.4 * $plain,
			"streaming $streaming, $method: file is smaller");
	}
	return;
}

# Damage is an error, after which the transaction is sent again.
sub test_damage
{
	my ($name, $damage) = @_;
	my $log_offset = -s $subscriber->logfile;

	set_method($methods[0]);
	stream('BEGIN; TRUNCATE items;' . insert(5000));
	my ($file) = changes_files();
	my $base = basename($file);

	$damage->($file);
	$writer->query_safe('COMMIT');
	$subscriber->wait_for_log(
		qr/ERROR: .*invalid data in temporary file "[^"]*\Q$base\E"/,
		$log_offset);
	check_applied($name);
	return;
}

sub overwrite
{
	my ($file, $offset) = @_;

	open my $fh, '+<:raw', $file or die "could not open $file: $!";
	sysseek($fh, $offset // 20_000, 0) or die "could not seek in $file: $!";
	syswrite($fh, 'damage') or die "could not write $file: $!";
	close $fh;
	return;
}

# An abort that leaves nothing in the file.  This must be the first to count in
# temp_bytes.
sub test_abort_all
{
	my $temp_bytes = "SELECT temp_bytes FROM pg_stat_database WHERE datname = 'postgres'";

	set_method($methods[0]);
	stream('BEGIN; SAVEPOINT a;' . insert(5000));
	my $size = stored();
	cmp_ok($size, '>', 0, 'all aborted: file is written');
	stream('ROLLBACK TO a');
	is(stored(), 0, 'all aborted: file is emptied');
	stream(insert(1000) . 'COMMIT');
	check_applied('all aborted');

	$subscriber->poll_query_until('postgres', "SELECT ($temp_bytes) > 1000")
	  or die 'timed out waiting for the statistics';
	cmp_ok($subscriber->safe_psql('postgres', $temp_bytes), '<', $size / 2, 'all aborted: that is not counted');
	return;
}

# An abort goes straight to its frame, so it misses damage to the first header.
sub test_abort_far
{
	my $log_offset = -s $subscriber->logfile;

	set_method($methods[0]);
	stream('BEGIN;' . insert(2000) . join('', map { "SAVEPOINT s$_;" . insert(1000) } 1 .. 4));
	overwrite(changes_files(), 4);
	foreach my $level (4, 2, 1)
	{
		my $size = stored();

		stream("ROLLBACK TO s$level");
		cmp_ok(stored(), '<', $size, "abort of level $level: frees space");
		stream(insert(1000));
	}
	stream('ROLLBACK');
	check_applied('far aborts');
	ok(!$subscriber->log_contains(qr/ERROR/, $log_offset), 'far aborts: no error');
	return;
}

# "auto" may move a subtransaction's first frame, to stay within the limit.
sub test_abort_moved
{
	my $log_offset = -s $subscriber->logfile;

	# The limit applies only to a transaction's first segment.
	$publisher->append_conf('postgresql.conf', 'logical_decoding_work_mem = 4MB');
	$publisher->reload;
	$subscriber->append_conf('postgresql.conf', 'temp_file_limit = 1500kB');
	set_method('auto');
	catch_up();

	stream('BEGIN;' . insert(3000) . 'SAVEPOINT a;' . insert(20_000));
	stream('ROLLBACK TO a;' . insert(10) . 'COMMIT');
	check_applied('moved frames');
	ok(!$subscriber->log_contains(qr/ERROR/, $log_offset), 'moved frames: no error');

	$publisher->append_conf('postgresql.conf', 'logical_decoding_work_mem = 64kB');
	$publisher->reload;
	$subscriber->append_conf('postgresql.conf', 'temp_file_limit = -1');
	$subscriber->reload;
	catch_up();
	return;
}

# Several transactions in progress at once
sub test_interleaved
{
	my @writers = map { $publisher->background_psql('postgres') } 1 .. 12;

	set_method($methods[0]);
	$_->query_safe('BEGIN;' . insert(1000)) foreach @writers;
	$_->query_safe('SAVEPOINT a;' . insert(500)) foreach @writers;
	catch_up();
	is(scalar(my @files = changes_files()), 12, 'interleaved: files');

	$_->query_safe('ROLLBACK TO a;' . insert(100)) foreach @writers;
	$writers[$_]->query_safe($_ % 4 ? 'COMMIT' : 'ROLLBACK') foreach 0 .. 11;
	$_->quit foreach @writers;
	catch_up();
	check_applied('interleaved');
	return;
}

sub test_crash
{
	set_method($methods[0]);
	stream('BEGIN; TRUNCATE items;' . insert(5000));
	cmp_ok(stored(), '>', 0, 'crash: there is a file');

	$subscriber->stop('immediate');
	$writer->query_safe('COMMIT');
	$subscriber->start;
	check_applied('crash');
	return;
}

test_abort_all();
test_methods('on');
test_abort_far();
test_abort_moved() if grep { $_ ne 'auto' } @methods;
test_damage('overwritten', \&overwrite);
test_damage('emptied', sub { truncate(shift, 0) or die "truncate: $!" });
test_interleaved();
test_crash();

my $walsender =
  $publisher->safe_psql('postgres', 'SELECT pid FROM pg_stat_replication');
$subscriber->safe_psql('postgres',
	'ALTER SUBSCRIPTION sub SET (streaming = parallel)');
$publisher->poll_query_until('postgres',
	"SELECT pid <> $walsender AND state = 'streaming' FROM pg_stat_replication"
) or die 'timed out waiting for the apply worker to restart';

test_methods('parallel');
test_damage('overwritten, parallel', \&overwrite);

$writer->quit;
$subscriber->stop;
$publisher->stop;
done_testing();
