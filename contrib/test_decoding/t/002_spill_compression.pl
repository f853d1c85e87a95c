# Copyright (c) 2026, PostgreSQL Global Development Group

# Test temp_file_compression on the files that logical decoding spills.

use strict;
use warnings FATAL => 'all';
use File::Basename;
use List::Util qw(sum0);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 'logical');
$node->append_conf(
	'postgresql.conf', q{
autovacuum = off
logical_decoding_work_mem = 64kB
debug_logical_replication_streaming = buffered
max_prepared_transactions = 1
});
$node->start;

sub sql
{
	return $node->safe_psql('postgres', shift);
}

my @methods = split /\n/, sql(
	q{SELECT m FROM pg_settings, unnest(enumvals) m
	  WHERE name = 'temp_file_compression' AND m <> 'none'});

sql('CREATE TABLE items (id int, body text)');
my $writer = $node->background_psql('postgres');
$writer->set_query_timer_restart();

sub insert
{
	my $rows = shift;

	return "INSERT INTO items SELECT i, md5(i::text) "
	  . "FROM generate_series(1, $rows) i;";
}

sub spill_files
{
	return glob($node->data_dir . '/pg_replslot/live/xid*');
}

sub spill_bytes
{
	return sql(
		"SELECT spill_bytes FROM pg_stat_replication_slots WHERE slot_name = 'live'"
	);
}

# Return what a slot has to deliver, without consuming it.
sub peek
{
	my ($slot, $settings, $options) = @_;

	$options //= '';
	return sql(
		"$settings; SELECT data FROM pg_logical_slot_peek_changes(
		   '$slot', NULL, NULL, 'skip-empty-xacts', '1' $options)");
}

sub wait_until_inactive
{
	$node->poll_query_until('postgres',
		'SELECT count(*) = 0 FROM pg_replication_slots WHERE active')
	  or die 'timed out waiting for the walsender to exit';
	return;
}

# Start again with a slot to test, and another to compare it with.
sub create_slots
{
	my $two_phase = shift;

	wait_until_inactive();
	sql(qq{
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
		SELECT pg_create_logical_replication_slot(s, 'test_decoding', false, $two_phase)
		FROM unnest('{live,reference}'::text[]) s});
	return;
}

sub reference
{
	return peek('reference', 'SET temp_file_compression = none');
}

sub set_method
{
	my $method = shift;

	$node->append_conf('postgresql.conf', "temp_file_compression = $method");
	$node->reload;
	$node->poll_query_until('postgres', 'SHOW temp_file_compression', $method)
	  or die 'timed out waiting for the reload';
	return;
}

# Wait until the walsender has decoded all there is, committed or not.
sub catch_up
{
	my $lsn = sql("SELECT pg_logical_emit_message(false, 'sync', '', true)");

	$node->poll_query_until('postgres',
		"SELECT sent_lsn >= '$lsn' FROM pg_stat_replication")
	  or die 'timed out waiting for the walsender';
	return;
}

# Start a client, and have its walsender spill a transaction that stays open.
sub start_spilling
{
	my $method = shift;
	my $client = {
		out => '',
		err => '',
		file => PostgreSQL::Test::Utils::tempdir() . '/out'
	};

	set_method($method);
	create_slots('false');
	$client->{handle} = IPC::Run::start(
		[
			'pg_recvlogical', '--start', '--no-loop',
			'--dbname' => $node->connstr('postgres'),
			'--slot' => 'live',
			'--option' => 'skip-empty-xacts=1',
			'--file' => $client->{file}
		],
		'>' => \$client->{out},
		'2>' => \$client->{err},
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	$writer->query_safe('BEGIN;' . insert(2000));
	catch_up();

	return $client;
}

# Wait for a client to exit, and return what it received.
sub finish
{
	my $client = shift;

	$client->{handle}->finish;
	return slurp_file($client->{file}) =~ s/\n\z//r;
}

# Every kind of change, through the SQL functions
sub test_output
{
	create_slots('true');
	sql(q{
		BEGIN;
		CREATE TABLE mixed (id int PRIMARY KEY, body text);
		ALTER TABLE mixed REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
		INSERT INTO mixed SELECT i, md5(i::text) FROM generate_series(1, 5000) i;
		SELECT pg_switch_wal();
		INSERT INTO mixed VALUES (0, repeat('toast', 40000));
		UPDATE mixed SET id = -1 WHERE id = 0;
		SELECT pg_logical_emit_message(true, 'large', repeat('message', 20000));
		ALTER TABLE mixed ADD extra int DEFAULT 7;
		DO $$ BEGIN
			FOR i IN 4900..5200 LOOP
				BEGIN
					INSERT INTO mixed VALUES (i, 'subtransaction');
				EXCEPTION WHEN unique_violation THEN
				END;
			END LOOP;
		END $$;
		INSERT INTO mixed SELECT generate_series(5100, 5400) ON CONFLICT DO NOTHING;
		DELETE FROM mixed WHERE id % 10 = 0;
		TRUNCATE mixed;
		COMMIT;
		BEGIN;} . insert(1000) . q{
		PREPARE TRANSACTION 'spilled';
		COMMIT PREPARED 'spilled';
	});

	# Incomplete changes cannot be streamed, so they are spilled first.
	foreach my $mode (
		[ 'spilled', 'buffered', '' ],
		[ 'spilled one by one', 'immediate', '' ],
		[ 'spilled, then streamed', 'buffered', ", 'stream-changes', '1'" ])
	{
		my ($name, $streaming, $options) = @$mode;
		my (%output, %bytes);

		foreach my $method ('none', @methods)
		{
			sql("SELECT pg_stat_reset_replication_slot('live')");
			$output{$method} = peek(
				'live',
				"SET temp_file_compression = $method;
				 SET debug_logical_replication_streaming = $streaming",
				$options);
			$bytes{$method} = spill_bytes();
		}

		cmp_ok($bytes{none}, '>', 200_000, "$name: changes are spilled");
		foreach my $method (@methods)
		{
			ok($output{$method} eq $output{none}, "$name, $method: output");
			is($bytes{$method}, $bytes{none}, "$name, $method: spill_bytes");
		}
	}
	return;
}

# temp_file_limit does not apply, so it is no reason for "auto" to compress.
sub test_limit
{
	my $log_offset = -s $node->logfile;
	my $output = peek(
		'live', q{
		SET temp_file_compression = auto; SET temp_file_limit = '1kB';
		SET work_mem = '64MB'; SET log_min_messages = debug1});

	ok($output eq reference(), 'temp_file_limit: output');
	ok(!$node->log_contains(qr/reason: limit/, $log_offset),
		'temp_file_limit: does not affect auto');
	return;
}

# In a walsender, with the setting changed halfway
sub test_walsender
{
	my ($method, $next) = @_;
	my $name = "$method, then $next";
	my $client = start_spilling($method);
	my @files = spill_files();
	my $stored = sum0(map { -s } @files);

	like(
		basename($files[0]),
		$method eq 'none' ? qr/-lsn-/ : qr/-part-/,
		"$name: kind of file");
	cmp_ok($stored, '<', 0.4 * spill_bytes(), "$name: file is smaller")
	  if $method eq 'lz4' || $method eq 'zstd';

	set_method($next);
	$writer->query_safe(insert(1000) . 'SAVEPOINT s;' . insert(1000));
	catch_up();
	cmp_ok(sum0(map { -s } @files), '>', $stored, "$name: same file grows");
	my %xids =
	  map { basename($_) =~ /^xid-(\d+)/ ? ($1 => 1) : () } spill_files();
	is(scalar keys %xids, 2, "$name: subtransaction spills");

	$writer->query_safe('ROLLBACK TO s;' . insert(10) . 'COMMIT');
	catch_up();
	is_deeply([ spill_files() ], [], "$name: files are removed");

	sql('SELECT pg_terminate_backend(pid) FROM pg_stat_replication');
	ok(finish($client) eq reference(), "$name: output");
	return;
}

# Subtransactions of one row each, of which every tenth is rolled back
sub test_tiny_subtransactions
{
	my $method = shift;
	my $name = "tiny subtransactions, $method";
	my $client = start_spilling($method);
	my $count = 3000;

	$writer->query_safe(
		qq{DO \$\$ BEGIN
			FOR i IN 1..$count LOOP
				BEGIN
					INSERT INTO items VALUES (i, 'posted by the nightly job');
					ASSERT i % 10 <> 0;
				EXCEPTION WHEN assert_failure THEN
				END;
			END LOOP;
		END \$\$});
	catch_up();
	is(scalar(my @files = spill_files()), 2, "$name: one file for all");
	cmp_ok(sum0(map { -s } grep { /subxacts/ } @files),
		'<', $count * 400, "$name: space");

	# One that starts small and grows around its child, and one that is undone
	$writer->query_safe('SAVEPOINT a;' . insert(1) . 'SAVEPOINT b;' . insert(1000)
		  . 'RELEASE b;' . insert(1000) . 'SAVEPOINT c;');
	catch_up();
	@files = spill_files();
	$writer->query_safe(insert(2000));
	catch_up();
	cmp_ok(scalar(() = spill_files()), '>', scalar @files, "$name: a large one has a file");
	$writer->query_safe('ROLLBACK TO c');
	catch_up();
	is_deeply([ spill_files() ], \@files, "$name: its abort removes that");

	$writer->query_safe('COMMIT');
	catch_up();
	is_deeply([ spill_files() ], [], "$name: files are removed");

	sql('SELECT pg_terminate_backend(pid) FROM pg_stat_replication');
	ok(finish($client) eq reference(), "$name: output");
	return;
}

# A failure to clean up must not hide the error that called for it.
sub test_failed_cleanup
{
	my $client = start_spilling($methods[0]);
	my ($file) = spill_files();
	my $log_offset = -s $node->logfile;

	unlink($file) or die "could not unlink $file: $!";
	mkdir($file) or die "could not create $file: $!";
	$writer->query_safe('COMMIT');

	finish($client);
	like($client->{err}, qr/ERROR: .*could not open file/, 'failed cleanup: first error');
	ok($node->log_contains(qr/LOG: .*could not remove file/, $log_offset),
		'failed cleanup: second is logged');
	rmdir($file) or die "could not remove $file: $!";
	return;
}

# Damage is an error, and harms no later attempt.
sub test_damage
{
	my ($name, $damage, $error) = @_;
	my $client = start_spilling($methods[0]);
	my ($file) = spill_files();
	my $size = -s $file;
	my $base = basename($file);

	$writer->query_safe(insert(1000));
	catch_up();
	$damage->($file, $size);
	$writer->query_safe(insert(1000) . 'COMMIT');

	unlike(finish($client), qr/^COMMIT/m, "$name: nothing is committed");
	like($client->{err}, qr/$error "[^"]*\Q$base\E"/, "$name: error");
	is_deeply([ spill_files() ], [], "$name: files are removed");

	wait_until_inactive();
	is_deeply(
		[ peek('live', '') =~ /^(?:table|COMMIT).*/mg ],
		[ reference() =~ /^(?:table|COMMIT).*/mg ],
		"$name: second attempt");
	return;
}

sub flip_bit
{
	my ($file, $offset) = @_;

	open my $fh, '+<:raw', $file or die "could not open $file: $!";
	sysseek($fh, $offset, 0) or die "could not seek in $file: $!";
	sysread($fh, my $byte, 1) or die "could not read $file: $!";
	sysseek($fh, $offset, 0) or die "could not seek in $file: $!";
	syswrite($fh, $byte ^ "\x10") or die "could not write $file: $!";
	close $fh;
	return;
}

sub test_crash
{
	my $client = start_spilling($methods[0]);

	# Without two-phase decoding, this stays spilled until it is committed.
	$writer->query_safe("PREPARE TRANSACTION 'crash'");
	$writer->quit;
	catch_up();
	isnt(join('', spill_files()), '', 'crash: there are files');

	$node->stop('immediate');
	finish($client);
	$node->start;
	is_deeply([ spill_files() ], [], 'crash: files are removed');

	sql("COMMIT PREPARED 'crash'");
	my @rows = peek('live', '') =~ /^table/mg;
	is(scalar @rows, 2000, 'crash: no change is lost');
	return;
}

test_output();
test_limit();

test_walsender($_, 'none') foreach @methods;
test_walsender('none', $methods[0]);
test_tiny_subtransactions($_) foreach @methods;

test_damage(
	'flipped bit',
	sub { flip_bit($_[0], int($_[1] / 2)) },
	'invalid data in temporary file');
test_damage(
	'lost round',
	sub { truncate($_[0], $_[1]) or die "could not truncate: $!" },
	'invalid data in temporary file');
test_damage(
	'lost file',
	sub { unlink($_[0]) or die "could not unlink: $!" },
	'could not open file');
test_failed_cleanup();

test_crash();

$node->stop;
done_testing();
